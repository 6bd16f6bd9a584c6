"""The audio example, on recordings that Python's wave module writes."""

import re
import wave
from pathlib import Path

import numpy as np
from programs import run


def record(path: Path, channels: np.ndarray, rate: int = 22050) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setnchannels(len(channels))
        file.setsampwidth(2)
        file.setframerate(rate)
        file.writeframes((channels.T * 32767).round().astype("<i2").tobytes())
    return path


def test_it_learns_a_quiet_and_late_pair_and_keeps_the_recordings(tmp_path: Path) -> None:
    signal = np.convolve(np.random.default_rng(0).normal(size=30000), np.ones(8) / 400, "same")
    effect = np.concatenate([np.zeros(7), 0.5 * np.tanh(150 * signal), np.zeros(50)])
    dry, wet = record(tmp_path / "dry.wav", np.stack([signal, signal])), record(tmp_path / "wet.wav", effect[None])
    result, model = tmp_path / "result.wav", tmp_path / "model.fluxnn"
    program = ("examples/audio_effect", "--steps", 300, "--delay", 7, "--save", model, "--output")

    printed = run(*program, result, dry, wet)
    assert float(re.findall(r"heard: (\S+)%", printed)[0]) < 1
    played = np.frombuffer(result.read_bytes()[-4 * len(signal) :], "<f4")
    assert np.mean((played - effect[7:-50]) ** 2) < 0.01 * np.mean(effect**2)
    assert "time" in run("bin/fluxnn", "inspect", model)

    assert "one of the recordings" in run(*program, wet, dry, wet, status=1)
    assert "44100" in run(*program, result, dry, record(wet, effect[None], 44100), status=1)
    assert "silent" in run(*program, result, dry, record(wet, 0 * effect[None]), status=1)
