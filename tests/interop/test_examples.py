"""The examples that take a user's own files."""

import re
import struct
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image
from programs import run
from resnet_reference import LOGITS, picture
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


@pytest.fixture(name="weights", scope="module")
def download_weights() -> str:
    return hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")


def number_after(words: str, output: str) -> float:
    found = re.search(re.escape(words) + r" ([\d.e+-]+)", output)
    assert found, output
    return float(found[1])


def test_resnet18_gives_pytorchs_logits(tmp_path: Path, weights: str) -> None:
    Image.fromarray(picture()).save(tmp_path / "picture.png")
    output = run("examples/resnet18", "classify", weights, tmp_path / "picture.png", "--logits", tmp_path / "y.npy")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), np.load(LOGITS), rtol=0, atol=1e-4)
    assert number_after("class", output) == np.load(LOGITS).argmax()


def test_resnet18_learns_new_classes(tmp_path: Path, weights: str) -> None:
    y, x = np.mgrid[:90, :120]
    for name, axis in {"rayé": y, "upright": x}.items():
        (tmp_path / "images" / name).mkdir(parents=True)
        (tmp_path / "images" / name / "Thumbs.db").write_text("stray")
        for width in range(3, 13):
            image = Image.fromarray((axis // width % 2 * 255).astype(np.uint8))
            mode, extension = [("L", "png"), ("RGBA", "PNG"), ("RGB", "JPG")][width % 3]
            image.convert(mode).save(tmp_path / "images" / name / f"{width}.{extension}")
    output = run("examples/resnet18", "finetune", weights, tmp_path / "images", "--save", tmp_path / "new.safetensors")
    assert "20 images in 2 classes; 2 other files skipped" in output
    assert number_after("accuracy", output) == 1
    Image.fromarray((y // 15 % 2 * 200).astype(np.uint8)).save(tmp_path / "unseen.png")
    assert (
        "rayé"
        in run("examples/resnet18", "classify", tmp_path / "new.safetensors", tmp_path / "unseen.png").splitlines()[0]
    )


def test_tabular_classifies_and_regresses(tmp_path: Path) -> None:
    random = np.random.default_rng(0)
    lines = ["Survey", "", "name;size;noise;shop;price;band"]
    for row in range(500):
        size, shop = random.uniform(0, 10), random.choice(["north", "south"])
        price = 30 * size + (100 if shop == "north" else 0)
        noise = "" if row % 7 == 0 else f"{random.normal():.2f}"
        lines.append(
            f"n{row};{size:.2f};{noise};{shop};{price:.1f};{'dear' if price > 200 else 'cheap'}".replace(".", ",")
        )
    table = tmp_path / "survey.csv"
    table.write_text("\r\n".join(lines), encoding="utf-16")

    output = run("examples/tabular", table, "--drop", "price")
    assert "72 missing" in output and "name: left out" in output
    assert number_after("accuracy", output) >= 0.95
    output = run("examples/tabular", table, "--target", "price", "--drop", "6")
    assert number_after("error", output) < 0.1 * number_after("gives", output)
    assert "left out 72 of 500 rows" in run("examples/tabular", table, "--target", "noise", "--epochs", "1")


def test_tabular_copes_with_gaps_in_the_target_and_tickets(tmp_path: Path) -> None:
    lines = ["ticket,size,port,deck"]
    for row in range(200):
        ticket = f"A/5 {row}" if row % 4 == 3 else 1000 + row
        port = {0: "", 1: "NA"}.get(row % 20, "S" if row % 2 else "C")
        lines.append(f"{ticket},{row % 2 + row / 1000},{port},{'-' if row % 50 == 0 else row % 2}")
    table = tmp_path / "passengers.csv"
    table.write_text("\n".join(lines))

    for target, gaps in (("port", 20), ("deck", 4)):
        output = run("examples/tabular", table, "--target", target)
        assert f"left out {gaps} of 200 rows" in output and "2 classes" in output
        assert "line 5, column 1" in output and "ticket: left out" in output
        assert number_after("accuracy", output) == 1
    assert "is not a number" in run("examples/tabular", table, "--target", "ticket", status=1)
    table.write_text("\n".join([*lines, "7,1,s,1"]))
    assert '"s" looks like "S"' in run("examples/tabular", table, "--target", "port", status=1)
    assert '"s" looks like "S"' in run("examples/tabular", table, "--target", "deck", "--epochs", "1")


def test_fashion_mnist_resumes_and_logs(tmp_path: Path) -> None:
    random = np.random.default_rng(0)
    for split in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, 200, 28, 28) + random.bytes(200 * 28 * 28)
        (tmp_path / f"{split}-images-idx3-ubyte").write_bytes(images)
        (tmp_path / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 200) + bytes(range(10)) * 20)
    program = ("examples/fashion_mnist", "--data", tmp_path, "--device", "cpu")
    straight, stopped, logs = tmp_path / "straight", tmp_path / "stopped", tmp_path / "logs"

    assert "step 1" in run(*program, "--epochs", 2, "--save", straight, "--curve", tmp_path / "loss.svg")
    assert len(ElementTree.parse(tmp_path / "loss.svg").findall(".//{*}circle")) == 4
    run(*program, "--epochs", 1, "--save", stopped, "--logdir", logs)
    run(*program, "--epochs", 2, "--resume", stopped, "--logdir", logs)  # lost, as if killed before saving
    run(*program, "--epochs", 2, "--resume", stopped, "--save", stopped, "--logdir", logs)
    assert stopped.read_bytes() == straight.read_bytes()
    assert [event.step for event in EventAccumulator(str(logs)).Reload().Scalars("training loss")] == [2, 4]
    assert "--seed 1" in run(*program, "--resume", stopped, "--seed", 2, status=1)


def test_generate_clothes_draws_each_class_in_its_column(tmp_path: Path) -> None:
    labels = np.arange(640, dtype=np.uint8) % 10
    stripes = np.arange(28) // 2 - 2 == labels[:, None]  # class k is white in rows 2k + 4 and 2k + 5
    images = np.repeat(stripes, 28).astype(np.uint8) * 255
    (tmp_path / "train-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 640, 28, 28) + images.tobytes())
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 640) + labels.tobytes())
    run("examples/generate_clothes", "--data", tmp_path, "--epochs", 20, "--output", tmp_path / "drawn.png")
    cells = np.asarray(Image.open(tmp_path / "drawn.png"))[2:, 2:].reshape(6, 30, 10, 30)
    np.testing.assert_array_equal(cells.sum(3).argmax(1) // 2 - 2, np.tile(np.arange(10), (6, 1)))
