import cv2
import numpy as np
from fastest import fastest

cv2.setNumThreads(1)
cv2.ipp.setUseIPP(False)
WHO = f"the wheel {cv2.__version__}"
# Arrays that OpenCV allocates, as the C++ program's are.
image = cv2.copyTo(np.random.default_rng(1).integers(0, 256, (2160, 3840, 3), np.uint8), None)
small, result = cv2.resize(image, (1600, 900)), cv2.copyTo(image, None)
fastest(WHO, "resize", lambda: cv2.resize(image, (1600, 900), small))
fastest(WHO, "blur", lambda: cv2.GaussianBlur(image, (7, 7), 0, result))
fastest(WHO, "threshold", lambda: cv2.threshold(image, 128, 255, cv2.THRESH_BINARY, result))
