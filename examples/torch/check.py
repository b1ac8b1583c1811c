"""torchvision imports even if its compiled parts do not load, so this uses them."""

import torch
import torchvision

boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]])
assert torchvision.ops.nms(boxes, torch.tensor([0.9, 0.8, 0.7]), 0.5).tolist() == [0, 2]

image = torch.arange(64, dtype=torch.uint8).expand(3, 64, 64).contiguous()
assert torchvision.io.decode_image(torchvision.io.encode_png(image)).equal(image)
assert (torchvision.io.decode_image(torchvision.io.encode_jpeg(image, 95)).int() - image).abs().max() < 4

assert torchvision.models.resnet18().eval()(torch.zeros(1, 3, 64, 64)).shape == (1, 1000)
print("nms, PNG, JPEG and ResNet-18 work")
