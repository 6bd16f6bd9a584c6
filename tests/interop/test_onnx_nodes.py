"""Counts the node tests of the installed onnx package. Each gives the expected values, or is refused by name."""

import re
from pathlib import Path

import numpy as np
import onnx
from imported import Runner, outputs_in

FOLDER = Path(onnx.__file__).parent / "backend/test/data/node"
LEAST_RIGHT = 1200


def widened(path: Path) -> np.ndarray:
    value = onnx.numpy_helper.to_array(onnx.load_tensor(path))
    return value.astype(np.float32) if value.dtype.name == "bfloat16" else value


def verdict(runner: Runner, case: Path) -> str | None:
    """Returns the refusal, or None if the values are right. A wrong value is an AssertionError."""
    model = onnx.load(case / "model.onnx")
    data = case / "test_data_set_0"
    ports = [*model.graph.input, *model.graph.output]
    kinds = {onnx.TensorProto.DataType.Name(port.type.tensor_type.elem_type) for port in ports}
    # NumPy's files cannot hold the other types, so those models have to be refused without their inputs.
    fits = all(re.fullmatch(r"BOOL|DOUBLE|B?FLOAT(16)?|U?INT(8|16|32|64)", kind) for kind in kinds)
    inputs = [widened(data / f"input_{i}.pb") for i in range(len(model.graph.input))] if fits else []
    results = runner.attempt("run", case / "model.onnx", inputs)
    if isinstance(results, str):
        assert re.search(r'(node|the value) "', results), f"the refusal names nothing: {results}"
        return results
    outputs = outputs_in(results)
    assert fits and len(outputs) == len(model.graph.output)
    for i, ours in enumerate(outputs):
        expected = widened(data / f"output_{i}.pb")
        assert ours.shape == expected.shape, f"output {i} has shape {ours.shape}, not {expected.shape}"
        assert ours.dtype.kind.replace("u", "i") == expected.dtype.kind.replace("u", "i"), f"output {i} is {ours.dtype}"
        if ours.dtype.kind == "f":
            # The tolerances of ONNX's own runner.
            np.testing.assert_allclose(ours, expected.astype(ours.dtype), rtol=1e-3, atol=1e-7)
        else:
            np.testing.assert_array_equal(ours, expected)
    return None


def test_node_tests(runner: Runner, tmp_path: Path, capsys) -> None:
    cases = sorted(FOLDER.iterdir())
    refused = {}
    wrong = {}
    for case in cases:
        try:
            if refusal := verdict(runner, case):
                refused[case.name] = refusal
        except AssertionError as error:
            wrong[case.name] = " ".join(str(error).split())[:300]
    right = len(cases) - len(refused) - len(wrong)
    listing = tmp_path / "refused.txt"
    listing.write_text("".join(f"{name}: {why}\n" for name, why in refused.items()))
    with capsys.disabled():
        print(
            f"\nOf the {len(cases)} node tests of onnx {onnx.__version__}, {right} are right, {len(wrong)} are wrong,"
        )
        print(f"and {len(refused)} are refused, as {listing} lists.")
    assert not wrong, "\n".join(f"{name}: {why}" for name, why in wrong.items())
    assert right >= LEAST_RIGHT
