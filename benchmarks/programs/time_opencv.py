"""Prints the milliseconds of common calls, on a Full HD image: python time_opencv.py THREADS [tuned]

Only the calls in TUNED may guide a patch or a profile. The others show what that does to the rest of OpenCV.
"""

import json
import sys
from timeit import repeat

import cv2
import numpy as np

cv2.setNumThreads(int(sys.argv[1]))
noise = np.random.default_rng(1).integers(0, 256, (270, 480, 3), np.uint8)
colour = cv2.resize(noise, (1920, 1080), interpolation=cv2.INTER_CUBIC)
grey = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)
mask, other, real = (grey > 128).astype(np.uint8), colour[::-1].copy(), grey[:1024, :1024].astype(np.float32)
turn = cv2.getRotationMatrix2D((960, 540), 20, 0.9)
slant = np.vstack([turn, [1e-5, 2e-5, 1]])
kernel, piece, jpeg = np.ones((5, 5), np.uint8), grey[:32, :32].copy(), cv2.imencode(".jpg", colour)[1]
TUNED = {
    "resize": lambda: cv2.resize(colour, (1280, 720)),
    "resize, cubic": lambda: cv2.resize(colour, (1280, 720), interpolation=cv2.INTER_CUBIC),
    "GaussianBlur": lambda: cv2.GaussianBlur(colour, (7, 7), 0),
    "blur": lambda: cv2.blur(colour, (5, 5)),
    "medianBlur": lambda: cv2.medianBlur(grey, 5),
    "bilateralFilter": lambda: cv2.bilateralFilter(grey, 5, 50, 50),
    "filter2D": lambda: cv2.filter2D(grey, -1, kernel / 25),
    "Sobel": lambda: cv2.Sobel(grey, cv2.CV_16S, 1, 0),
    "Canny": lambda: cv2.Canny(grey, 80, 160),
    "dilate": lambda: cv2.dilate(grey, kernel),
    "threshold": lambda: cv2.threshold(colour, 128, 255, cv2.THRESH_BINARY),
    "cvtColor, grey": lambda: cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY),
    "cvtColor, HSV": lambda: cv2.cvtColor(colour, cv2.COLOR_BGR2HSV),
    "warpAffine": lambda: cv2.warpAffine(colour, turn, (1920, 1080)),
    "warpPerspective": lambda: cv2.warpPerspective(colour, slant, (1920, 1080)),
    "matchTemplate": lambda: cv2.matchTemplate(grey, piece, cv2.TM_CCOEFF_NORMED),
    "distanceTransform": lambda: cv2.distanceTransform(mask, cv2.DIST_L2, 5),
    "calcHist": lambda: cv2.calcHist([grey], [0], None, [256], [0, 256]),
    "equalizeHist": lambda: cv2.equalizeHist(grey),
    "pyrDown": lambda: cv2.pyrDown(colour),
    "addWeighted": lambda: cv2.addWeighted(colour, 0.3, other, 0.7, 0),
    "dft": lambda: cv2.dft(real),
    "imencode, JPEG": lambda: cv2.imencode(".jpg", colour),
    "imdecode, JPEG": lambda: cv2.imdecode(jpeg, cv2.IMREAD_COLOR),
}
deep, floats = colour.astype(np.uint16) * 257, colour.astype(np.float32) / 255
small, png = grey[:540, :960].copy(), cv2.imencode(".png", grey)[1]
across, down = np.meshgrid(np.linspace(1900, 0, 1920, dtype=np.float32), np.linspace(0, 900, 1080, dtype=np.float32))
OTHERS = {
    "resize, area": lambda: cv2.resize(colour, (700, 400), interpolation=cv2.INTER_AREA),
    "resize, Lanczos": lambda: cv2.resize(grey, (1280, 720), interpolation=cv2.INTER_LANCZOS4),
    "resize, 16 bits": lambda: cv2.resize(deep, (1280, 720)),
    "GaussianBlur, floats": lambda: cv2.GaussianBlur(floats, (5, 5), 0),
    "cvtColor, Lab": lambda: cv2.cvtColor(colour, cv2.COLOR_BGR2Lab),
    "cvtColor, Bayer": lambda: cv2.cvtColor(grey, cv2.COLOR_BayerBG2BGR),
    "remap": lambda: cv2.remap(colour, across, down, cv2.INTER_LINEAR),
    "pyrUp": lambda: cv2.pyrUp(small),
    "Laplacian": lambda: cv2.Laplacian(grey, cv2.CV_16S, ksize=5),
    "adaptiveThreshold": lambda: cv2.adaptiveThreshold(grey, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY, 11, 2),
    "CLAHE": lambda: cv2.createCLAHE().apply(grey),
    "integral": lambda: cv2.integral(grey),
    "findContours": lambda: cv2.findContours(mask[:270], cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE),
    "connectedComponents": lambda: cv2.connectedComponents(mask),
    "cornerHarris": lambda: cv2.cornerHarris(small, 3, 3, 0.04),
    "moments": lambda: cv2.moments(grey),
    "split": lambda: cv2.split(colour),
    "rotate": lambda: cv2.rotate(colour, cv2.ROTATE_90_CLOCKWISE),
    "inRange": lambda: cv2.inRange(colour, (20, 20, 20), (200, 200, 200)),
    "normalize": lambda: cv2.normalize(grey, None, 0, 1, cv2.NORM_MINMAX, cv2.CV_32F),
    "meanStdDev": lambda: cv2.meanStdDev(colour),
    "gemm": lambda: cv2.gemm(real[:256, :256], real[:256, :256], 1, None, 0),
    "imencode, PNG": lambda: cv2.imencode(".png", small),
    "imdecode, PNG": lambda: cv2.imdecode(png, cv2.IMREAD_GRAYSCALE),
}
groups = {"tuned": TUNED} if "tuned" in sys.argv else {"tuned": TUNED, "others": OTHERS}
times = {
    group: {name: min(repeat(call, number=1, repeat=10)) * 1000 for name, call in calls.items()}
    for group, calls in groups.items()
}
print(json.dumps(times))
