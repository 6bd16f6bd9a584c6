"""Writes tests/data/files: small files from Python's libraries, which the C++ tests read and the fuzzers start from."""

import gzip
import io
import struct
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

FOLDER = Path(__file__).parent.parent / "data" / "files"
EXIF_ORIENTATION = 0x0112


def write_arrays() -> None:
    table = np.array([[1, -2, 3], [4, 5, -6]])
    np.save(FOLDER / "fortran-big-endian.npy", np.asfortranarray(table.astype(">i2")))
    np.save(FOLDER / "structured.npy", np.zeros(1, dtype=[("a", "f4")]))
    half = np.array([1.5, -65504, 2**-24, np.inf, np.nan], dtype=np.float16)
    np.savez(FOLDER / "stored.npz", half=half, flag=np.array(True))
    np.savez_compressed(FOLDER / "deflated.npz", table=table.astype(np.float64), none=np.zeros((0, 2), np.uint32))
    save_file({"half": half, "table": table.astype(np.int32)}, FOLDER / "mixed.safetensors", {"note": "café"})
    idx = b"\0\0\x0b\x02" + struct.pack(">2I", *table.shape) + table.astype(">i2").tobytes()
    (FOLDER / "table.idx").write_bytes(idx)
    (FOLDER / "table.idx.gz").write_bytes(gzip.compress(idx, mtime=0))


def write_archives() -> None:
    def npy(values: object) -> bytes:
        file = io.BytesIO()
        np.save(file, np.array(values))
        return file.getvalue()

    def write(name: str, entries: dict[str, bytes]) -> None:
        with zipfile.ZipFile(FOLDER / name, "w") as archive:
            for entry, data in entries.items():
                archive.writestr(zipfile.ZipInfo(entry), data)

    others = {"data/": b"", "__MACOSX/data/._x.npy": b"\0\5\x16\7", "README": b"Two arrays."}
    text = {"names.npy": npy(["cat", "dog"]), "bytes.npy": npy([b"cat"])}
    write("with-text.npz", others | text | {"data/x.npy": npy([1, 2]), "bare": npy([3])})
    np.savez(FOLDER / "with-complex.npz", x=np.array([1, 2]), z=np.array([1j]))
    # The entries of Keras 3, without their contents.
    write("model.keras", {"metadata.json": b"{}", "config.json": b"{}", "model.weights.h5": b"\x89HDF"})


def write_images() -> None:
    Image.fromarray(np.array([[0, 1], [32768, 65535]], dtype=np.uint16)).save(FOLDER / "grey16.png")
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = 6  # to be turned a quarter clockwise
    pixels = np.zeros((8, 16, 3), dtype=np.uint8)
    pixels[:, :8] = 255
    Image.fromarray(pixels).save(FOLDER / "white-top.jpg", exif=exif, quality=100)
    Image.fromarray(pixels).save(FOLDER / "white-top.png", exif=exif)
    y, x = np.mgrid[:16, :16]
    slopes = np.stack([16 * x, 16 * y, x * y], axis=-1).astype(np.uint8)
    Image.fromarray(slopes).save(FOLDER / "progressive.jpg", progressive=True, quality=60)


def write_tables() -> None:
    rows = 'Prices;;\r\n\r\nweight;price;label\r\n1,5;1.234,5;"café ""A"""\r\n-2e3;7;tea\r\n'
    (FOLDER / "european.csv").write_bytes(rows.encode("utf-16"))
    (FOLDER / "plain.csv").write_text('a,b,label\n1.5,NA,cat\n-2,"3,000.5",dog\n')


if __name__ == "__main__":
    write_arrays()
    write_archives()
    write_images()
    write_tables()
