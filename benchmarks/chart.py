#!/usr/bin/env python3
"""Draws the ratios in the tables of compare.py as an SVG bar chart.

Usage: chart.py docs/performance.md > docs/images/speed.svg
"""

import html
import sys
from pathlib import Path

ROW, LEFT, UNIT, TOP = 18, 110, 110, 44


def ratios_in(page: str) -> list[tuple[str, float, str]]:
    """Each workload with its ratio and its faster peer, the largest ratio first."""
    found = []
    in_table = False
    for line in page.splitlines():
        cells = [cell.strip(" *") for cell in line.split("|")[1:-1]]
        in_table = bool(cells) and (in_table or cells[:2] == ["Workload", "fluxnn, ms"])
        if in_table and cells[1][:1].isdigit():
            peer = "JAX" if cells[3] and float(cells[3]) < float(cells[2]) else "PyTorch"
            found.append((cells[0], float(cells[4]), peer))
    return sorted(found, key=lambda row: -row[1])


def chart(rows: list[tuple[str, float, str]]) -> str:
    ticks = range(int(rows[0][1]) + 2)
    width, bottom = LEFT + UNIT * ticks[-1] + 80, TOP + ROW * len(rows)
    title = "A training step: the faster peer's time over fluxnn's"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 26}" font-family="sans-serif" '
        f'font-size="12" role="img"><title>{title}</title>',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="24" font-size="14" font-weight="bold">{title}</text>',
    ]
    for tick in ticks:
        x = LEFT + UNIT * tick
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="{"#444" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{tick}</text>')
    for i, (name, ratio, peer) in enumerate(rows):
        y, length = TOP + ROW * i, round(UNIT * ratio)
        parts.append(f'<text x="{LEFT - 8}" y="{y + 11}" text-anchor="end">{html.escape(name)}</text>')
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{length}" height="{ROW - 4}" fill="#3b78b5" opacity="0.85"/>')
        parts.append(f'<text x="{LEFT + length + 5}" y="{y + 11}">{ratio:.2f}, {peer}</text>')
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(chart(ratios_in(Path(sys.argv[1]).read_text(encoding="utf-8"))))
