"""The example that fine-tunes an .onnx file."""

from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image
from programs import run


def test_onnx_finetune_learns_new_classes(tmp_path: Path, model: Path) -> None:
    stripes = dict(zip(["level", "upright"], np.mgrid[:32, :32]))
    for name, axis in stripes.items():
        (tmp_path / "images" / name).mkdir(parents=True)
        for i in range(10):
            image = (axis // (2 + i % 3) % 2 * (155 + 10 * i)).astype(np.uint8)
            Image.fromarray(image).save(tmp_path / "images" / name / f"{i}.png")
    flags = ["--features", "features", "--size", 32, "--epochs", 200, "--body-epochs", 1]
    output = run("examples/onnx_finetune", model, tmp_path / "images", tmp_path / "new.onnx", *flags)
    assert "accuracy 1 on 4 held-out images" in output

    unseen = np.float32([np.broadcast_to((axis + 1) // 3 % 2, (3, 32, 32)) for axis in stripes.values()])
    (logits,) = onnxruntime.InferenceSession(tmp_path / "new.onnx").run(None, {"images": unseen})
    assert list(logits.argmax(1)) == [0, 1]
