#!/usr/bin/env python3
"""Draws the pictures of docs/padding.md into this folder."""

from dataclasses import dataclass
from pathlib import Path

CELL = 34
MARGIN = 10
FONT = 'font-family="sans-serif" font-size="13"'
REAL, PADDING, OVERHANG, OUTPUT = "#cfe3f7", "#e6e6e6", "#ffffff", "#fbdcae"


@dataclass
class Axis:
    """A window sliding along one axis of n positions."""

    n: int
    kernel: int
    before: int
    after: int
    stride: int = 1
    dilation: int = 1
    ceil_mode: bool = False

    def taps(self) -> list[range]:
        """For each output, the positions that it reads, counted from the start of the padding."""
        span = self.dilation * (self.kernel - 1) + 1
        last = self.before + self.n + self.after - span + (self.stride - 1 if self.ceil_mode else 0)
        return [range(start, start + span, self.dilation) for start in range(0, last + 1, self.stride)]


def cell(column: float, y: int, fill: str, label: object = "") -> str:
    x = MARGIN + column * CELL
    dashes = ' stroke-dasharray="3 3"' if fill in (PADDING, OVERHANG) else ""
    box = f'<rect x="{x:g}" y="{y}" width="{CELL}" height="{CELL}" fill="{fill}" stroke="#555"{dashes}/>'
    return box + (f'<text x="{x + CELL / 2:g}" y="{y + 22}" text-anchor="middle">{label}</text>' if label != "" else "")


def save(name: str, title: str, columns: int, height: int, parts: list[str]) -> None:
    width = max(2 * MARGIN + columns * CELL, 420)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {FONT}>',
        f'<title>{title}</title><rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{MARGIN}" y="20">{title}</text>',
        *parts,
        "</svg>\n",
    ]
    Path(__file__).with_name(f"{name}.svg").write_text("\n".join(lines), encoding="utf-8")


def draw_windows(name: str, axis: Axis, causal: bool = False) -> None:
    """The padded input above its outputs. The first and last outputs' taps are drawn darker."""
    windows = axis.taps()
    top, bottom = 32, 112
    fills = [PADDING] * axis.before + [REAL] * axis.n + [PADDING] * axis.after
    fills += [OVERHANG] * (windows[-1][-1] + 1 - len(fills))
    parts = [cell(i, top, fill, i - axis.before if fill == REAL else "") for i, fill in enumerate(fills)]
    for i, taps in enumerate(windows):
        column = taps[-1] if causal else (taps[0] + taps[-1]) / 2
        parts.append(cell(column, bottom, OUTPUT, i))
        colour = "#b45309" if i in (0, len(windows) - 1) else "#c8c8c8"
        end = f"{MARGIN + (column + 0.5) * CELL:g} {bottom}"
        path = "".join(f"M{MARGIN + (tap + 0.5) * CELL:g} {top + CELL}L{end}" for tap in taps)
        parts.append(f'<path d="{path}" stroke="{colour}"/>')
    title = f"n = {axis.n}, k = {axis.kernel}, s = {axis.stride}, d = {axis.dilation}: "
    title += f"padding ({axis.before}, {axis.after}), {len(windows)} outputs"
    save(name, title, len(fills), bottom + CELL + MARGIN, parts)


def draw_modes() -> None:
    rows = {"constant": "000abcd000", "edge": "aaaabcdddd", "reflect": "dcbabcdcba"}
    rows |= {"symmetric": "cbaabcddcb", "wrap": "bcdabcdabc"}
    parts = []
    for row, (mode, letters) in enumerate(rows.items()):
        y = 32 + row * (CELL + 6)
        parts.append(f'<text x="{MARGIN}" y="{y + 22}">{mode}</text>')
        parts += [cell(2.5 + i, y, REAL if 3 <= i < 7 else PADDING, letter) for i, letter in enumerate(letters)]
    save("pad-modes", "Four elements, padded by 3 on each side", 13, 36 + len(rows) * (CELL + 6), parts)


if __name__ == "__main__":
    draw_windows("pad-integer", Axis(6, 3, 1, 1))
    draw_windows("pad-uneven", Axis(6, 3, 2, 1))
    draw_windows("pad-same-after", Axis(6, 4, 1, 2))
    draw_windows("pad-same-before", Axis(6, 4, 2, 1))
    draw_windows("pad-same-strided", Axis(6, 3, 1, 1, stride=2))
    draw_windows("pad-same-input", Axis(6, 3, 0, 1, stride=2))
    draw_windows("pad-causal", Axis(6, 3, 4, 0, dilation=2), causal=True)
    draw_windows("pool-ceil-mode", Axis(6, 3, 1, 1, stride=2, ceil_mode=True))
    draw_modes()
