"""Run with torch and timm, this writes tests/data/resnet18-logits.npy: PyTorch's logits for `picture()`."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np

LOGITS = Path(__file__).parent.parent / "data" / "resnet18-logits.npy"


def picture() -> Any:
    """224 x 224 RGB: rings, stripes and checks, from integer arithmetic alone."""
    y, x = np.mgrid[:224, :224]
    planes = [((x - 90) ** 2 + (y - 130) ** 2) // 16, 3 * x + 5 * y, (x // 14 + y // 20) % 2 * 200 + x % 50]
    return (np.stack(planes, axis=-1) % 256).astype(np.uint8)


if __name__ == "__main__":
    timm, torch = importlib.import_module("timm"), importlib.import_module("torch")
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    mean, std = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    x = (torch.from_numpy(picture()) / 255 - mean) / std
    np.save(LOGITS, model(x.permute(2, 0, 1)[None]).detach().numpy())
