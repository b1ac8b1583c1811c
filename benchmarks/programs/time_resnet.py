"""time_resnet.py FOLDER NAME: ResNet-18 with the folder's weights. The first to come makes them."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
import torchvision

folder, name = Path(sys.argv[1]), sys.argv[2]
torch.manual_seed(1)
model = torchvision.models.resnet18()
if not (folder / "weights.pt").exists():
    torch.save({"model": model.state_dict(), "images": torch.randn(8, 3, 224, 224)}, folder / "weights.pt")
saved = torch.load(folder / "weights.pt")
model.load_state_dict(saved["model"])
images, labels = saved["images"], torch.arange(8)
optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)


def infer(count):
    with torch.inference_mode():
        return model.eval()(images[:count])


def train():
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model.train()(images), labels).backward()
    optimizer.step()


def fastest(action, times):
    action()
    seconds = []
    for _ in range(times):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


np.save(folder / f"{name}.npy", infer(8).numpy())
difference = float(np.abs(np.load(folder / f"{name}.npy") - np.load(folder / "official.npy")).max())
seconds = {
    "inference, 1 image": fastest(lambda: infer(1), 20),
    "inference, 8 images": fastest(lambda: infer(8), 5),
    "training step, 8 images": fastest(train, 4),
}
print(json.dumps({"difference": difference, "seconds": seconds}))
