"""Small imported models at the edges of ONNX's specification, against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from imported import Runner, outputs_in

WAVE = np.sin(np.arange(64, dtype=np.float32) ** 2)
LOOP_BODY = "b (int64 i, bool go, int32[2] v) => (bool on, int32[2] w, int32[2] seen)"

# Each has an opset, a graph in ONNX's text format, and its inputs.
CASES = {
    "narrow integers wrap": (
        17,
        "(int32[3] x) => (int32[] y) <int32 k = {1000003}, int32 n = {97}> { p = Mul(x, k) y = Mod(p, n) }",
        [np.array([3, 100000, -77777], np.int32)],
    ),
    "bytes wrap": (
        17,
        "(int8[2] x, uint8[2] u) => (int8[] y, uint8[] z, uint8[] w) { y = Add(x, x) z = Mul(u, u) w = Sub(z, u) }",
        [np.array([100, -128], np.int8), np.array([200, 16], np.uint8)],
    ),
    "a loop's integers wrap": (
        17,
        "(int32[2] x, int64 n) => (int32[] y, int32[] all) <bool yes = {1}> { y, all = Loop(n, yes, x) <body = "
        + LOOP_BODY
        + " { on = Identity(go) w = Mul(v, v) seen = Neg(w) }> }",
        [np.array([3, 7], np.int32), np.array(6)],
    ),
    "a loop without a round": (
        17,
        "(int32[2] x, int64 n) => (int32[] y, int32[] all) <bool yes = {1}> { y, all = Loop(n, yes, x) <body = "
        + LOOP_BODY
        + " { on = Identity(go) w = Mul(v, v) seen = Neg(w) }> }",
        [np.array([3, 7], np.int32), np.array(0)],
    ),
    "sequences that share their parts": (
        17,
        """(float[2] x) => (float[] p, float[] q, float[] r) <int64 front = {0}> {
            n = Neg(x) e = Exp(x) s = SequenceConstruct(x)
            a = SequenceInsert(s, n) b = SequenceInsert(s, e) c = SequenceInsert(a, e, front)
            p = ConcatFromSequence<axis = 0>(a) q = ConcatFromSequence<axis = 0>(b) r = ConcatFromSequence<axis = 0>(c)
        }""",
        [WAVE[1:3]],
    ),
    "a cast like a computed value": (
        17,
        """(int16[1] x, int64[3] z) => (int64[] y) {
            like = Transpose(x) c = CastLike(z, like) y = Cast<to = 7>(c)
        }""",
        [np.array([1], np.int16), np.array([70000, -1, 7])],
    ),
    "a computed zero point": (
        21,
        """(float[2] x) => (int8[] y) <int8[1] zero = {3}, float step = {1}> {
            z = Squeeze(zero) y = QuantizeLinear(x, step, z)
        }""",
        [np.array([1, -200], np.float32)],
    ),
    "the default bounds of Clip": (
        13,
        "(float[3] x) => (float[] y) <float low = {0}> { y = Clip(x, low) }",
        [np.array([np.inf, -np.inf, 2], np.float32)],
    ),
    "products of integers": (
        17,
        "(int32[2,2,3] x, int32[3] v) => (int32[] y, int32[] z) { y = MatMul(x, v) t = Transpose<perm = [0, 2, 1]>(x) "
        "z = MatMul(x, t) }",
        [np.arange(-5, 7, dtype=np.int32).reshape(2, 2, 3), np.array([1, -2, 3], np.int32)],
    ),
    "a pad that crops into the padding": (
        17,
        "(float[4] x) => (float[] y) <int64[2] pads = {-5, 3}, float value = {7}> { y = Pad(x, pads, value) }",
        [WAVE[:4]],
    ),
    "a range beyond 2^53": (
        17,
        "(int64 a, int64 b) => (int64[] y) <int64 step = {-2}> { y = Range(a, b, step) }",
        [np.array(2**53 + 6), np.array(2**53 + 1)],
    ),
    "aligned corners at a scale": (
        17,
        """(float[1,1,1,7] x) => (float[] y) <float[4] scales = {1, 1, 1, 0.6}> {
            y = Resize<coordinate_transformation_mode = "align_corners", mode = "linear">(x, "", scales)
        }""",
        [WAVE[:7].reshape(1, 1, 1, 7)],
    ),
    "a cap before the mask": (
        23,
        "(float[1,1,3,4] x) => (float[] y) { y = Attention<is_causal = 1, softcap = 2.0>(x, x, x) }",
        [WAVE[:12].reshape(1, 1, 3, 4)],
    ),
    "a static cache": (
        24,
        """(float[2,1,2,4] q, float[2,1,4,4] k, int64[2] n) => (float[] y) {
            y = Attention<is_causal = 1>(q, k, k, "", "", "", n)
        }""",
        [WAVE[:16].reshape(2, 1, 2, 4), WAVE[16:48].reshape(2, 1, 4, 4), np.array([3, 2])],
    ),
    "a BatchNorm that always trains": (
        15,
        """(float[4,2] x) => (float[] y) <float[2] w = {2, 3}, float[2] b = {0, 1}, float[2] m = {5, 6},
            float[2] v = {7, 8}> { y, mean, var = BatchNormalization<training_mode = 1>(x, w, b, m, v) }""",
        [WAVE[:8].reshape(4, 2)],
    ),
}


def written(folder: Path, opset: int, graph: str) -> Path:
    path = folder / "model.onnx"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> model {graph}'), path)
    return path


@pytest.mark.parametrize("name", CASES)
def test_corner(runner: Runner, tmp_path: Path, name: str) -> None:
    opset, graph, inputs = CASES[name]
    path = written(tmp_path, opset, graph)
    session = onnxruntime.InferenceSession(path)
    expected = session.run(None, {port.name: value for port, value in zip(session.get_inputs(), inputs, strict=True)})
    for ours, theirs in zip(outputs_in(runner.results("run", path, inputs)), expected, strict=True):
        assert ours.shape == theirs.shape
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(ours, theirs)


def test_a_uint64_that_no_tensor_holds_is_refused(runner: Runner, tmp_path: Path) -> None:
    path = written(tmp_path, 17, "(uint64[1] x) => (uint64[] y) { y = Add(x, x) }")
    assert "2^63" in runner.attempt("run", path, [np.array([2**62], np.uint64)])
