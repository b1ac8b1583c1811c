import torch
from fastest import fastest

WHO = f"the wheel {torch.__version__}"
square = torch.randn(1024, 1024)
images, filters = torch.randn(8, 64, 56, 56), torch.randn(64, 64, 3, 3)
fastest(WHO, "matmul", lambda: torch.matmul(square, square))
fastest(WHO, "convolution", lambda: torch.conv2d(images, filters))
torch.backends.mkldnn.enabled = False
torch.backends.nnpack.set_flags(False)
fastest(f"{WHO} without oneDNN", "convolution", lambda: torch.conv2d(images, filters))
