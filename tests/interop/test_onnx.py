"""Exported models pass the ONNX checker, and both ONNX Runtime and our importer give our outputs."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from imported import Runner, outputs_in
from programs import run

EXAMPLES = sorted(model.parent.name for model in (Path(__file__).parents[2] / "examples").glob("*/model.hpp"))
EXAMPLES += ["resnet18"]
LAYERS = ["pads", "pad-then-window", "resizing", "norms", "activations", "recurrent", "attention", "masked-attention"]
LAYERS += ["containers", "embedding", "two-inputs", "unbatched-input", "maths", "reductions", "shapes", "bytes"]
LAYERS += ["tails", "scatters", "functions", "wide-integers"]
LAYERS += [f"dynamic-{name}" for name in ("lengths", "attention", "recurrent", "image", "multiple")]
LAYERS += ["dynamic-scan", "dynamic-ending"]
CASES = [f"example-{name}" for name in EXAMPLES] + LAYERS + [f"geometry-{i}" for i in range(500)]


@pytest.fixture(name="folder", scope="module")
def write_cases(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("onnx")
    run("onnx/tests/fluxnn_onnx_cases", folder)
    return folder


def test_every_case_is_checked(folder: Path) -> None:
    assert sorted(path.stem for path in folder.glob("*.onnx")) == sorted(CASES)


def check_outputs(path: Path, inputs: list[str], run_model) -> None:
    ours = np.load(path.with_suffix(".npz"))
    model = path.with_suffix(".txt").read_text()
    for batch in (1, 5):
        outputs = run_model({name: ours[f"{batch}/{name}"] for name in inputs})
        assert f"{batch}/{len(outputs)}" not in ours
        for i, output in enumerate(outputs):
            expected = ours[f"{batch}/{i}"]
            where = f"output {i} of {model}"
            assert (output.shape, output.dtype) == (expected.shape, expected.dtype), where
            if path.stem == "tails":
                np.testing.assert_allclose(output, expected, rtol=2e-5, atol=1e-35, err_msg=where)
            else:
                # A sum's error is relative to its terms, for which the largest output stands.
                largest = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
                np.testing.assert_allclose(output, expected, rtol=0, atol=min(1e-4, 2e-5 * largest), err_msg=where)


@pytest.mark.parametrize("name", CASES)
def test_onnx_runtime_gives_our_outputs(folder: Path, name: str) -> None:
    path = folder / f"{name}.onnx"
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    check_outputs(path, [port.name for port in session.get_inputs()], lambda inputs: session.run(None, inputs))


@pytest.mark.parametrize("name", CASES)
def test_import_gives_our_outputs(folder: Path, runner: Runner, name: str) -> None:
    path = folder / f"{name}.onnx"
    names = [port.name for port in onnx.load(path).graph.input]
    check_outputs(path, names, lambda inputs: outputs_in(runner.results("run", path, list(inputs.values()))))


def test_recurrent_layers_are_single_nodes(folder: Path) -> None:
    types = [node.op_type for node in onnx.load(folder / "dynamic-recurrent.onnx").graph.node]
    assert [types.count(name) for name in ("LSTM", "GRU", "RNN", "Gemm")] == [1, 4, 1, 0]


def test_loops_are_single_nodes(folder: Path) -> None:
    assert [node.op_type for node in onnx.load(folder / "dynamic-scan.onnx").graph.node].count("Scan") == 4


def test_onnx_runtime_refuses_a_length_outside_the_checked_range(folder: Path) -> None:
    session = onnxruntime.InferenceSession(folder / "dynamic-ending.onnx", providers=["CPUExecutionProvider"])
    x = np.arange(2 * 3000 * 4, dtype=np.float32).reshape(2, 3000, 4)
    for length in (4, 5, 3000):
        np.testing.assert_array_equal(session.run(None, {"input": x[:, :length]})[0], x[:, length - 4 : length])
    with pytest.raises(Exception, match="time_must_be_at_least_4"):
        session.run(None, {"input": x[:, :3]})


def test_weights_keep_their_paths(folder: Path) -> None:
    graph = onnx.load(folder / "example-resnet18.onnx").graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    ours = np.load(folder / "example-resnet18.npz")
    paths = [key.removeprefix("weight/") for key in ours if key.startswith("weight/")]
    assert "layer2.0.downsample.1.running_var" in paths
    for path in paths:
        np.testing.assert_array_equal(stored[path], ours[f"weight/{path}"])
    assert [port.type.tensor_type.shape.dim[0].dim_param for port in [*graph.input, *graph.output]] == ["batch"] * 2


def test_a_shared_weight_is_stored_once(folder: Path) -> None:
    names = {tensor.name for tensor in onnx.load(folder / "containers.onnx").graph.initializer}
    assert "0.weight" in names
    assert "1.layers.weight" not in names
