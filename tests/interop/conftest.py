from pathlib import Path

import numpy as np
import onnx
import pytest
from imported import Runner


@pytest.fixture(name="runner", scope="session")
def start_runner(tmp_path_factory: pytest.TempPathFactory):
    runner = Runner(tmp_path_factory.mktemp("runner"))
    yield runner
    runner.close()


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
