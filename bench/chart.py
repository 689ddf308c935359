"""Draws the results of `make bench`: for each job, Sheaf's speed over that of its rival."""

import argparse
import json
from html import escape
from pathlib import Path
from typing import Any

WIDTH, LEFT, LONGEST, ROW, MARGIN = 760, 270, 290, 22, 16
INK, FAINT, BAR, PAPER = "#1f2328", "#59636e", "#2f6fb7", "#ffffff"
RIVALS = {"jax": "JAX", "numpy": "NumPy", "torch": "PyTorch"}
HEADINGS = {"race": "Two cores, against tuned rivals", "wide": "One core, larger models"}
RACES = {
    "2nn": "2nn: 784-200-200-10, batch 10",
    "cnn": "cnn: two 5×5 convolutions, batch 10",
    "many": "many: 784-10, 6,000 clients",
}


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"


def draw_row(y: int, label: str, result: dict[str, Any], unit: float) -> list[str]:
    rival, length = result["rival"], result["ratio"] * unit
    name = RIVALS[rival["engine"].split("-")[0]]
    times = f"{duration(result['sheaf']['seconds'])}; {name} {duration(rival['seconds'])}"
    return [
        text(LEFT - 8, y, label, 'text-anchor="end"'),
        f'<rect x="{LEFT}" y="{y - 12}" width="{length:.1f}" height="15" fill="{BAR}"/>',
        f'<path d="M{LEFT + unit:.1f} {y - 15}v{ROW}" stroke="{INK}"/>',
        text(LEFT + max(length, unit) + 6, y, f"{result['ratio']:.1f}×", 'font-weight="bold"'),
        text(WIDTH - MARGIN, y, times, f'text-anchor="end" fill="{FAINT}" font-size="11"'),
    ]


def draw(results: dict[str, Any]) -> str:
    parts = {part: results[part] for part in HEADINGS if results.get(part)}
    ratios = [result["ratio"] for jobs in parts.values() for result in jobs.values()]
    unit, machine = LONGEST / max([1, *ratios]), results["machine"]
    title = "How many times as fast Sheaf runs a round"
    note = f"On {machine['processor']} ({machine['isa']}). The line is the faster rival's speed."
    shapes = [
        text(MARGIN, 26, title, 'font-size="15" font-weight="bold"'),
        text(MARGIN, 44, note, f'fill="{FAINT}"'),
    ]
    y = 44
    for part, jobs in parts.items():
        y += ROW + 8
        shapes.append(text(LEFT, y, HEADINGS[part], 'font-weight="bold"'))
        for name, result in jobs.items():
            y += ROW
            shapes += draw_row(y, result.get("about") or RACES[name], result, unit)
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + MARGIN}" role="img" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    paper = f'<rect width="100%" height="100%" fill="{PAPER}"/>'
    return "\n".join([head, f"<title>{title}</title>", paper, *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("svg", type=Path)
    args = parser.parse_args()
    args.svg.write_text(draw(json.loads(args.results.read_text())), encoding="utf-8")


if __name__ == "__main__":
    main()
