"""The examples that run and fine-tune an .onnx file."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from programs import run


@pytest.fixture(name="model")
def write_model(tmp_path: Path) -> Path:
    """Its features are the mean rise from each row to the next, and from each column to the next."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18]>
        edges (float[batch, 3, height, width] x) => (float[batch, 1] y) {
            slopes = Conv <auto_pad = "SAME_UPPER"> (x, kernel)
            features = Relu (slopes)
            pooled = GlobalAveragePool (features)
            rows = Flatten (pooled)
            y = MatMul (rows, head)
        }""")
    kernel = np.repeat(np.float32([[[[-1, 0], [1, 0]]], [[[-1, 1], [0, 0]]]]), 3, axis=1)
    for name, values in {"kernel": kernel, "head": np.float32([[1], [-1]])}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, tmp_path / "edges.onnx")
    return tmp_path / "edges.onnx"


def test_onnx_run_describes_and_runs(tmp_path: Path, model: Path) -> None:
    x = np.random.default_rng(0).standard_normal((2, 3, 5, 6), np.float32)
    np.save(tmp_path / "x.npy", x)
    output = run("examples/onnx_run", model, "--input", tmp_path / "x.npy", "--save", tmp_path / "y.npz")
    for part in ("x: float32 (batch, 3, height, width)", "Conv (1)", "parameters 26", "Predictor  "):
        assert part in output
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"x": x})
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["y"], expected, atol=1e-5)

    run(
        "examples/onnx_run",
        model,
        "--axis",
        "height=4",
        "--length",
        7,
        "--output",
        "slopes",
        "--save",
        tmp_path / "y.npz",
    )
    assert np.load(tmp_path / "y.npz")["slopes"].shape == (1, 2, 4, 7)
    assert "no input has an axis named time" in run("examples/onnx_run", model, "--axis", "time=4", status=1)
    assert "not an ONNX model" in run("examples/onnx_run", tmp_path / "x.npy", status=1)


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
