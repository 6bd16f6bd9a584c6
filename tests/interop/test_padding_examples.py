"""The character model and the denoising U-Net."""

import os
import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest
from PIL import Image
from programs import run

PROSE = topics["execmodel"] + topics["compound"][:10000]
ACCENTED = "Größe, façade, 日本語, 🙂: a line.\nAnother, with a\ttab.\n" * 50


def figures(pattern: str, output: str) -> list[float]:
    found = re.search(pattern.replace("#", r"([\d.]+)"), output)
    assert found, output
    return [float(number) for number in found.groups()]


def model_text(path: Path, content: bytes, *flags: object, status: int = 0) -> str:
    path.write_bytes(content)
    return run("examples/character_model", path, "--device", "cpu", *flags, status=status)


def test_the_character_model_beats_the_bigram_entropy(tmp_path: Path) -> None:
    output = model_text(tmp_path / "prose.txt", PROSE.encode())
    held_out, bigram = figures("held-out text #, the file's bigram entropy #", output)
    assert 1 < held_out < bigram  # a model that could see its target would be near 0


def test_the_bigram_entropy_of_a_known_text(tmp_path: Path) -> None:
    # Half of the characters follow an "a", and each of those is one of two.
    output = model_text(tmp_path / "known.txt", b"abac" * 1000 + b"a", "--steps", 1, "--length", 0)
    assert figures("bigram entropy #", output) == [0.5]


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-32", "\r")])
def test_other_encodings_read_like_the_clean_file(tmp_path: Path, encoding: str, line_end: str) -> None:
    def result(content: bytes) -> str:
        output = model_text(tmp_path / "text.txt", content, "--steps", 2, "--length", 40)
        assert f"{len(ACCENTED)} characters, {len(set(ACCENTED))} different" in output
        return "\n".join(line for line in output.splitlines() if "samples/s" not in line)

    assert result(ACCENTED.replace("\n", line_end).encode(encoding)) == result(ACCENTED.encode())


@pytest.mark.parametrize(("content", "cause"), [(b"", "0 characters"), (b"text" * 999 + b"\0", "not a text file")])
def test_files_that_cannot_be_modelled_are_refused(tmp_path: Path, content: bytes, cause: str) -> None:
    assert cause in model_text(tmp_path / "bad.txt", content, status=1)


def test_the_unet_removes_noise(tmp_path: Path) -> None:
    data = Path(os.environ.get("FLUXNN_DATA", "/usr/share/datasets/fashion-mnist"))
    if not data.is_dir():
        pytest.skip(f"Fashion-MNIST is not in {data}")
    output = run("examples/denoising_unet", "--steps", 100, "--output", tmp_path / "out.png")
    noisy_psnr, denoised_psnr = figures("noisy # dB, denoised # dB", output)
    assert denoised_psnr > noisy_psnr + 3
    noisy, denoised, clean = np.split(np.asarray(Image.open(tmp_path / "out.png"), dtype=float), 3)
    assert np.mean((denoised - clean) ** 2) < np.mean((noisy - clean) ** 2) / 2
