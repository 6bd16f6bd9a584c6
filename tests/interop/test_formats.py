"""Python writes a file, fluxnn reads it and writes it again, and Python must find the same values."""

import io
import struct
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from programs import interop
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import crc32c
from tensorboard.util.tensor_util import make_ndarray

TYPES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
EXIF_ORIENTATION = 0x0112


def arrays() -> dict[str, Any]:
    """Every type, and the shapes that are easy to get wrong."""
    values = np.random.default_rng(0).integers(0, 200, (2, 3, 4))
    typed = {code: (values if code[0] == "u" else values - 100).astype(code) for code in TYPES}
    every_half = np.arange(2**16, dtype=np.uint16).view(np.float16)
    return typed | {"scalar": np.array(2.5), "empty/é": np.zeros((0, 3), "f4"), "every half": every_half}


def assert_same(actual: dict[str, Any], expected: dict[str, Any]) -> None:
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        code = array.dtype.str[1:]
        widened = code if code in ("b1", "u1", "f8") else "f4" if code[0] == "f" else "i8"
        assert_array_equal(actual[name], array.astype(widened), strict=True, err_msg=name)


def test_safetensors(tmp_path: Path) -> None:
    save_file(arrays(), tmp_path / "in.safetensors")
    interop("convert", tmp_path / "in.safetensors", tmp_path / "out.safetensors")
    assert_same(load_file(tmp_path / "out.safetensors"), arrays())
    with safe_open(tmp_path / "out.safetensors", "np") as file:
        assert file.metadata() == {"note": 'café "au lait"'}


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy(tmp_path: Path, version: tuple[int, int]) -> None:
    for array in arrays().values():
        with (tmp_path / "in.npy").open("wb") as file:
            np.lib.format.write_array(file, array.astype(array.dtype.newbyteorder(), order="F"), version)
        interop("convert", tmp_path / "in.npy", tmp_path / "out.npy")
        assert_same({"x": np.load(tmp_path / "out.npy")}, {"x": array})


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64_from", [zipfile.ZIP64_LIMIT, 1])
@pytest.mark.parametrize("contents", [arrays(), {}], ids=["full", "empty"])
def test_npz(tmp_path: Path, write: Any, zip64_from: int, contents: dict[str, Any]) -> None:
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", zip64_from)
        write(tmp_path / "in.npz", **contents)
    interop("convert", tmp_path / "in.npz", tmp_path / "out.npz")
    assert_same(dict(np.load(tmp_path / "out.npz")), contents)


def noise(mode: str) -> Image.Image:
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 40, 4), dtype=np.uint8)).convert(mode)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_png(tmp_path: Path, mode: str) -> None:
    noise(mode).save(tmp_path / "in.png")
    interop("convert", tmp_path / "in.png", tmp_path / "out.png")
    assert_array_equal(
        np.array(Image.open(tmp_path / "out.png").convert("RGBA")), np.array(noise(mode).convert("RGBA"))
    )


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_stands_upright(tmp_path: Path, mode: str, orientation: int) -> None:
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = orientation
    noise(mode).save(tmp_path / "in.jpg", exif=exif, subsampling=0, progressive=orientation > 4)
    interop("convert", tmp_path / "in.jpg", tmp_path / "out.png")
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "in.jpg")).convert("RGB")
    # JPEG lets decoders round differently.
    assert_allclose(np.array(Image.open(tmp_path / "out.png").convert("RGB"), int), np.array(expected, int), atol=3)


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize("kinds", ["H", "I", "HH", "IH"])
def test_odd_exif_is_read_as_by_pillow(tmp_path: Path, order: str, kinds: str) -> None:
    """Each letter is a segment, with its orientation as a SHORT or a LONG."""
    segments = b""
    for kind, orientation in zip(kinds, (6, 3), strict=False):
        entry = struct.pack(f"{order}HHI{kind}", EXIF_ORIENTATION, 3 if kind == "H" else 4, 1, orientation)
        tiff = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, 1) + entry.ljust(16, b"\0")
        segments += struct.pack(">HH", 0xFFE1, len(tiff) + 8) + b"Exif\0\0" + tiff
    noise("L").save(tmp_path / "in.jpg")
    plain = (tmp_path / "in.jpg").read_bytes()
    (tmp_path / "in.jpg").write_bytes(plain[:2] + segments + plain[2:])
    interop("convert", tmp_path / "in.jpg", tmp_path / "out.png")
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "in.jpg"))
    assert expected.size == (24, 40)
    assert_allclose(np.array(Image.open(tmp_path / "out.png"), int), np.array(expected, int), atol=3)


@pytest.mark.parametrize("side", [7, 50])
def test_resizing_is_pillows(tmp_path: Path, side: int) -> None:
    noise("L").save(tmp_path / "in.png")
    interop("resize", tmp_path / "in.png", tmp_path / "out.npy", side, side)
    expected = noise("L").convert("F").resize((side, side), Image.Resampling.BILINEAR, box=(8, 0, 32, 24))
    assert_allclose(np.load(tmp_path / "out.npy")[0], np.array(expected) / 255, atol=1e-6)


def test_tensorboard(tmp_path: Path) -> None:
    interop("log", tmp_path / "run")
    # This is the reader of TensorBoard's Python server. It keeps as many points as it is told to.
    events = EventAccumulator(str(tmp_path / "run"), size_guidance={"tensors": 0}).Reload()
    points = [(event.step, make_ndarray(event.tensor_proto)) for event in events.Tensors("loss/é")]
    assert points == [(0, 0), (1, 0.25), (2, 0.5), (3, 0.75), (4, 1), (5, -1)]
    (image,) = events.Tensors("batch")
    width, height, png = image.tensor_proto.string_val
    assert (width, height) == (b"4", b"4")
    grid = [[0, 1, 4, 5], [2, 3, 6, 7], [8, 9, 0, 0], [10, 11, 0, 0]]
    assert_array_equal(np.array(Image.open(io.BytesIO(png))), grid)


def test_a_training_checkpoint_is_plain_safetensors(tmp_path: Path) -> None:
    interop("train", tmp_path / "run.safetensors", 3)
    tensors = load_file(tmp_path / "run.safetensors")
    assert tensors["1.0.weight"].shape == tensors["__fluxnn__.optimiser.1.0.weight.1.AdamW.mean"].shape == (4, 1, 3, 3)
    assert tensors["__fluxnn__.optimiser.1.0.weight.1.AdamW.eta"] == 3e-3


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_a_state_dict_goes_both_ways(tmp_path: Path, dtype: str) -> None:
    torch = pytest.importorskip("torch")
    files = pytest.importorskip("safetensors.torch")
    nn = torch.nn

    def network() -> Any:
        convolution = [nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)]
        return nn.Sequential(*convolution, nn.Flatten(), nn.Dropout(0.3), nn.Linear(36, 3))

    torch.manual_seed(0)
    model, x = network(), torch.randn(5, 1, 6, 6)
    model(x)  # moves the running statistics
    files.save_file(model.to(getattr(torch, dtype)).state_dict(), tmp_path / "in.safetensors")
    np.save(tmp_path / "x.npy", x.numpy())
    paths = [tmp_path / name for name in ("x.npy", "y.npy", "out.safetensors")]
    interop("predict", tmp_path / "in.safetensors", *paths)
    expected = model.float().eval()(x).detach()
    assert_allclose(np.load(tmp_path / "y.npy"), expected, atol=1e-6)
    returned = network().eval()
    returned.load_state_dict(files.load_file(tmp_path / "out.safetensors"), strict=True)
    assert torch.equal(returned(x), expected)

    for zipped in (True, False):
        torch.save(model.state_dict(), tmp_path / "model.pt", _use_new_zipfile_serialization=zipped)
        assert "contiguous().clone()" in interop("predict", tmp_path / "model.pt", *paths, status=1)


def test_a_checkpoints_checksum_is_as_the_manual_describes(tmp_path: Path) -> None:
    interop("train", tmp_path / "run.safetensors", 3)
    with safe_open(tmp_path / "run.safetensors", "np") as file:
        metadata = file.metadata()
        stated = metadata.pop("__fluxnn__.checksum")
        fields = [field for pair in sorted(metadata.items()) for field in pair]
        for name in sorted(file.keys()):
            values = file.get_tensor(name)
            fields += [name, file.get_slice(name).get_dtype(), *values.shape, crc32c(values.tobytes())]
    assert crc32c("".join(f"{field}\0" for field in fields).encode()) == int(stated)
