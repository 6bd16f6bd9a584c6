"""Counts the node tests of the installed onnx package. Each gives the expected values, or is refused by name."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from imported import Runner, outputs_in
from node_cases import node_cases
from onnx.backend.test.case.test_case import TestCase as Case

LEAST_RIGHT = 1761
# Its expected values count elements beyond the padding, which ONNX Runtime does not either.
HELD_TO_ONNX_RUNTIME = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def widened(value: np.ndarray | onnx.TensorProto) -> np.ndarray:
    array = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def verdict(runner: Runner, case: Case, path: Path) -> str | None:
    """Returns the refusal, or None if the values are right. A wrong value is an AssertionError."""
    model = case.model
    assert model and case.data_sets
    onnx.save(model, path)
    given, wanted = case.data_sets[0]
    if case.name == HELD_TO_ONNX_RUNTIME:
        wanted = onnxruntime.InferenceSession(path).run(None, {model.graph.input[0].name: given[0]})
    if case.name in ("test_dft_inverse", "test_dft_inverse_opset19"):
        # Their expected values have float32's rounding errors, which are beyond the tolerance where the true value is 0.
        exact = np.fft.ifft(np.asarray(given[0], float) @ [1, 1j], axis=1)
        wanted = [np.stack([exact.real, exact.imag], -1)]
    ports = [*model.graph.input, *model.graph.output]
    kinds = {onnx.TensorProto.DataType.Name(port.type.tensor_type.elem_type) for port in ports}
    # NumPy's files cannot hold the other types, so those models have to be refused without their inputs.
    fits = all(re.fullmatch(r"BOOL|DOUBLE|B?FLOAT(16)?|U?INT(8|16|32|64)", kind) for kind in kinds)
    inputs = [widened(value) for value in given] if fits else []
    results = runner.attempt("run", path, inputs)
    if isinstance(results, str):
        assert re.search(r'(node|the value) "', results), f"the refusal names nothing: {results}"
        return results
    outputs = outputs_in(results)
    assert fits and len(outputs) == len(model.graph.output)
    for i, ours in enumerate(outputs):
        expected = widened(wanted[i])
        assert ours.shape == expected.shape, f"output {i} has shape {ours.shape}, not {expected.shape}"
        assert ours.dtype.kind.replace("u", "i") == expected.dtype.kind.replace("u", "i"), f"output {i} is {ours.dtype}"
        if case.name.startswith("test_bernoulli"):
            assert np.isin(ours, [0, 1]).all()  # the expected values are one draw of NumPy's
        elif ours.dtype.kind == "f":
            # As ONNX's own runner compares them: in the file's type, and bfloat16 to two of its last places.
            stored = onnx.helper.tensor_dtype_to_np_dtype(model.graph.output[i].type.tensor_type.elem_type)
            rtol = max(case.rtol, 2**-6) if stored.name == "bfloat16" else case.rtol
            # A function's expansion cannot keep the digits that some cases ask of the function: log(1 + 1e-8) is 0.
            atol = max(case.atol, 1e-7) if "_expanded" in case.name else case.atol
            rounded = ours.astype(stored).astype(ours.dtype)
            np.testing.assert_allclose(rounded, expected.astype(ours.dtype), rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(ours, expected)
    return None


def test_node_tests(runner: Runner, tmp_path: Path, capsys) -> None:
    cases = node_cases()
    refused = {}
    wrong = {}
    for case in cases:
        try:
            if refusal := verdict(runner, case, tmp_path / "model.onnx"):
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
