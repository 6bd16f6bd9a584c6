"""The GPT example."""

from pathlib import Path

from programs import run

LINE = "Größe and façade: the cat sat on the mat.\n"


def test_it_learns_a_text_and_goes_on_past_its_context(tmp_path: Path) -> None:
    (tmp_path / "text.txt").write_text(LINE * 100, encoding="utf-8")
    flags = ("--steps", 120, "--prompt", "Größe", "--length", 4 * len(LINE), "--temperature", 0.05, "--device", "cpu")
    assert LINE * 4 in run("examples/gpt", tmp_path / "text.txt", *flags)


def test_a_short_file_and_a_foreign_prompt_are_refused(tmp_path: Path) -> None:
    (tmp_path / "text.txt").write_text(LINE, encoding="utf-8")
    assert "at least 650" in run("examples/gpt", tmp_path / "text.txt", status=1)
    (tmp_path / "text.txt").write_text(LINE * 100, encoding="utf-8")
    assert 'has no "z"' in run("examples/gpt", tmp_path / "text.txt", "--prompt", "maze", status=1)
