"""Saved models: the command makes them, and fluxnn::runtime runs them in this process, through ctypes."""

import os
import runpy
from pathlib import Path

import numpy as np
import onnx
import onnx.reference
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from imported import assert_close
from programs import interop, run

ROOT = Path(__file__).resolve().parents[2]
Predictor = runpy.run_path(str(ROOT / "runtime/example.py"))["Predictor"]


def fluxnn(*arguments, status=0):
    return run("bin/fluxnn", *arguments, status=status)


def loaded(path):
    return Predictor(Path(os.environ["FLUXNN_BUILD"]) / "runtime/libfluxnn_runtime.so", path)


def converted(model, folder, *options):
    fluxnn("convert", model, folder / "model.fluxnn", *options)
    return loaded(folder / "model.fluxnn")


def expected_of(model, *inputs):
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)})


def written(folder, text, **initializers):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 20]>' + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(values, name) for name, values in initializers.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def cosine(a, b):
    return np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)


def test_random_models_from_another_process_equal_their_originals(tmp_path: Path) -> None:
    interop("models", tmp_path, 150)
    for number in range(150):
        arrays = np.load(tmp_path / f"{number}.npz")
        model = loaded(tmp_path / f"{number}.fluxnn")
        assert_close(model(arrays["x"])[0], arrays["y"], 2e-4, f"model {number}")
        model.close()


def test_the_command_inspects_converts_runs_and_times(tmp_path: Path, model: Path) -> None:
    for part in ("x: float32 (batch, 3, height, width)", "Conv (1)", "parameters 26"):
        assert part in fluxnn("inspect", model)
    saved, x = tmp_path / "edges.fluxnn", tmp_path / "x.npy"
    np.save(x, normal(2, 3, 5, 6))
    report = fluxnn("convert", model, saved, x, "--dynamic", "height=16", "--precision", "bfloat16")
    for part in ("x: float32 (2, 3, height, 6)", "height: up to 16", "26 bfloat16", "error      y: at most"):
        assert part in report
    for file in (model, saved):
        fluxnn("run", file, x, "--save", tmp_path / "y.npz")
        assert_close(np.load(tmp_path / "y.npz")["y"], expected_of(model, np.load(x))[0], 1e-5)
        assert "median" in fluxnn("time", file, x, "--seconds", 0.01)
    fluxnn("run", model, "--axis", "height=4", "--axis", "width=7", "--to", "slopes", "--save", tmp_path / "y.npy")
    assert np.load(tmp_path / "y.npy").shape == (1, 2, 4, 7)
    assert "F16" in fluxnn("inspect", ROOT / "tests/data/files/mixed.safetensors")


def test_the_command_names_what_is_wrong(tmp_path: Path, model: Path) -> None:
    x = tmp_path / "x.npy"
    np.save(x, normal(2, 3, 5, 6))
    assert "no input has an axis named time" in fluxnn("run", model, x, "--axis", "time=4", status=1)
    assert "--axis 'height=" in fluxnn("run", model, status=1)
    assert "not an ONNX model" in fluxnn("inspect", x, status=1)
    assert "overwritten" in fluxnn("convert", model, x, status=1)
    assert "no saved model" in fluxnn("run", ROOT / "tests/data/files/mixed.safetensors", status=1)
    with pytest.raises(RuntimeError, match="x.npy"):
        loaded(x)


def test_the_command_saves_a_stream_and_runs_a_whole_signal_through_it(tmp_path: Path) -> None:
    model = written(tmp_path, 'g (float[1, 2, t] x) => (float[1, 3, u] y) { y = Conv <auto_pad = "SAME_UPPER"> (x, w) }', w=normal(3, 2, 4))
    assert "latency 2" in fluxnn("convert", model, tmp_path / "stream", "--axis", "t=8", "--stream", 2, "--look-ahead")
    np.save(tmp_path / "x.npy", normal(1, 2, 21))
    fluxnn("run", tmp_path / "stream", tmp_path / "x.npy", "--save", tmp_path / "y.npy")
    assert_close(np.load(tmp_path / "y.npy"), expected_of(model, normal(1, 2, 21))[0], 1e-5)


def test_a_fixed_input_takes_its_branch_and_drops_the_other(tmp_path: Path) -> None:
    model = written(tmp_path, """
        g (float[n] x, int64 rate) => (float[n] y) {
            usual = Constant <value_int = 16000> ()
            is_usual = Equal (rate, usual)
            y = If (is_usual) <then_branch = a () => (float[n] z) { z = Neg (x) },
                               else_branch = b () => (float[n] w) { w = Det (x) }>
        }""")
    assert converted(model, tmp_path, "--fix", "rate=16000", "--axis", "n=2")(np.float32([1, -2]))[0].tolist() == [-1, 2]
    assert "Det" in fluxnn("inspect", model, "--fix", "rate=8000", status=1)
    assert "does not fit rate: int64" in fluxnn("inspect", model, "--fix", "rate=0.5", status=1)
    assert "no input named" in fluxnn("inspect", model, "--fix", "sr=1", status=1)


def test_a_cut_leaves_out_what_comes_before(tmp_path: Path) -> None:
    model = written(tmp_path, """
        g (float[2, 2] x, int64[2] offset) => (int64[2] y) {
            unsupported = Det (x)
            whole = Cast <to = 7> (unsupported)
            y = Add (whole, offset)
        }""")
    np.save(tmp_path / "a.npy", np.int64([1, 2]))
    predict = converted(model, tmp_path, tmp_path / "a.npy", tmp_path / "a.npy", "--from", "whole")
    assert predict(np.int64([1, 2]), np.int64([10, 20]))[0].tolist() == [11, 22]


@pytest.mark.parametrize("kind", [np.int8, np.uint8])
def test_quantised_weights_stay_in_8_bits(tmp_path: Path, kind) -> None:
    random = np.random.default_rng(0)
    model = written(tmp_path, """
        g (float[n, 64] x) => (float[n, 48] y) {
            bytes, scale, zero = DynamicQuantizeLinear (x)
            sums = MatMulInteger (bytes, first, zero, first_zero)
            floats = Cast <to = 1> (sums)
            hidden = Mul (floats, scale)
            weight = DequantizeLinear <axis = 1> (second, scales)
            y = MatMul (hidden, weight)
        }""", first=random.integers(0, 128, (64, 96)).astype(kind), first_zero=np.array(0 if kind == np.int8 else 70, kind),
        second=random.integers(-128, 128, (96, 48), np.int8), scales=random.random(48, np.float32))
    predict = converted(model, tmp_path, "--dynamic", "n=9")
    assert f"weights    {96 * (64 + 48)} int8" in fluxnn("inspect", tmp_path / "model.fluxnn")
    assert (tmp_path / "model.fluxnn").stat().st_size < 1.5 * 96 * (64 + 48)
    x = normal(5, 64)
    assert_close(predict(x)[0], onnx.reference.ReferenceEvaluator(str(model)).run(None, {"x": x})[0], 1e-5)


@pytest.mark.parametrize("length", [400, 1000, 1021, 48000])
def test_long_transforms_are_numpys(tmp_path: Path, length: int) -> None:
    model = written(tmp_path, f"g (float[2, {length}, 1] x) => (float[2, k, 2] y) {{ y = DFT <onesided = 1> (x) }}")
    expected = np.fft.rfft(normal(2, length))
    assert_close(converted(model, tmp_path)(normal(2, length)[..., None])[0], np.stack([expected.real, expected.imag], -1), 1e-5)


def test_a_spectrogram_takes_any_length(tmp_path: Path) -> None:
    model = written(tmp_path, "g (float[1, n, 1] x) => (float[1, f, 201, 2] y) { y = STFT (x, hop, window) }",
                    hop=np.array(160), window=np.hanning(400).astype(np.float32))
    predict = converted(model, tmp_path, "--dynamic", "n=16000")
    for length in (400, 559, 560, 12345):
        assert_close(predict(normal(1, length, 1))[0], expected_of(model, normal(1, length, 1))[0], 1e-4)


def test_uniform_draws_fill_their_range(tmp_path: Path) -> None:
    model = written(tmp_path, "g (float[9000] x) => (float[9000] y) { y = RandomUniformLike <low = 2.0, high = 5.0> (x) }")
    predict = converted(model, tmp_path)
    first, second = (predict(normal(9000))[0] for _ in range(2))
    assert np.histogram(first, 3, (2, 5))[0] == pytest.approx([3000] * 3, abs=200)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05


@pytest.mark.parametrize(("file", "precision", "least_cosine", "most_bytes"), [
    ("model", "exact", 0.999999, 91e6), ("model", "bfloat16", 0.9999, 46e6), ("model", "int8", 0.99, 24e6),
    ("model_quantized", "exact", 0.99, 24e6)])
def test_minilm_keeps_its_embeddings(tmp_path: Path, file: str, precision: str, least_cosine: float, most_bytes: float) -> None:
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")
    predict = converted(model, tmp_path, "--dynamic", "sequence_length=64", "--precision", precision)
    assert (tmp_path / "model.fluxnn").stat().st_size < most_bytes
    for words in ([7592], [1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 1012], range(2000, 2060)):
        tokens = np.int64([[101, *words, 102]])
        inputs = (tokens, 0 * tokens + 1, 0 * tokens)
        assert cosine(predict(*inputs)[0].mean(1), expected_of(model, *inputs)[0].mean(1)) > least_cosine
    predict.close()


def test_a_piper_voices_decoder_takes_any_length(tmp_path: Path) -> None:
    voice = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    cut = "/Mul_7_output_0"
    np.save(tmp_path / "z.npy", normal(1, 192, 20))
    predict = converted(voice, tmp_path, tmp_path / "z.npy", "--from", cut, "--dynamic", f"{cut}[2]=40")
    whole = onnx.load(voice)
    whole.graph.value_info.append(onnx.helper.make_tensor_value_info(cut, onnx.TensorProto.FLOAT, [1, 192, "n"]))
    decoder = onnx.utils.Extractor(whole).extract_model([cut], ["output"]).SerializeToString()
    for length in (1, 33):
        assert_close(predict(normal(1, 192, length))[0], expected_of(decoder, normal(1, 192, length))[0], 1e-4)
