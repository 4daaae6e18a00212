"""The parts of a self-contained HTML page. Each escapes the text that it is given."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

import numpy as np

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; max-width: 1120px; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem; margin-bottom: 0; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin: 1.6rem 0 .4rem }
.quiet { color: #5b6575; margin-top: .2rem } .wide { overflow-x: auto } img { width: 100% }
pre { background: #eef4ee; border-left: 4px solid #2f7d4a; padding: .7rem 1rem; white-space: pre-wrap }
table { border-collapse: collapse; min-width: 45%; font-variant-numeric: tabular-nums; font-size: .88rem }
th, td { padding: .3rem .5rem; text-align: right; border-bottom: 1px solid #dde1e8 } td { white-space: nowrap }
th { vertical-align: bottom } th:first-child, td:first-child { text-align: left }
tr.chosen { background: #eef4ee; font-weight: 600 } svg { width: 520px; max-width: 100%; font-size: 12px }
"""
_COLOURS = "#2f7d4a", "#b5562c", "#5b6575"
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 500, 34, 250  # of a chart's plot


def page(title: str, facts: str, parts: Iterable[str]) -> str:
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
    style = f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
    return "\n".join([head, style, element("h1", title), note(facts), *parts]) + "</html>\n"


def element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def note(text: str) -> str:
    return f'<p class="quiet">{escape(text)}</p>'


def table(header: Sequence[str], rows: Sequence[Sequence[str]], chosen: int | None = None) -> str:
    lines = ["<tr>" + "".join(element("th", cell) for cell in header) + "</tr>"]
    for number, row in enumerate(rows):
        start = '<tr class="chosen">' if number == chosen else "<tr>"
        lines.append(start + "".join(element("td", cell) for cell in row) + "</tr>")
    return f'<div class="wide"><table>{"".join(lines)}</table></div>'


def _ticks(low: float, size: float) -> np.ndarray:
    """A few round numbers in the range."""
    steps = 10 ** np.floor(np.log10(size)) * np.array([0.2, 0.5, 1, 2])
    step = steps[size / steps <= 6][0]
    return step * np.arange(np.ceil(low / step), np.floor((low + size) / step) + 1) + 0  # so no -0


def chart(x_title: str, series: Mapping[str, np.ndarray], dots: bool = False) -> str:
    """Named arrays of (x, y), as lines; with `dots`, the first as dots. Matplotlib would double a small run's time."""
    points = np.concatenate(list(series.values()))
    low, size = points.min(0), np.where(np.ptp(points, axis=0), np.ptp(points, axis=0), 1)
    origin, extent = np.array([_LEFT, _BOTTOM]), np.array([_RIGHT - _LEFT, _TOP - _BOTTOM])
    parts = [
        f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_BOTTOM + 36}" text-anchor="middle">{escape(x_title)}</text>'
    ]
    for value in _ticks(low[0], size[0]):
        x = _LEFT + (value - low[0]) / size[0] * extent[0]
        parts.append(f'<text x="{x:.1f}" y="{_BOTTOM + 18}" text-anchor="middle">{value:,.6g}</text>')
    for value in _ticks(low[1], size[1]):
        y = _BOTTOM + (value - low[1]) / size[1] * extent[1]
        parts.append(f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" stroke="#dde1e8"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{value:,.6g}</text>')
    for number, ((name, values), colour) in enumerate(zip(series.items(), _COLOURS)):
        places = [f"{x:.1f} {y:.1f}" for x, y in origin + (values - low) / size * extent]
        path, width = (
            ("h0M", 'stroke-width="4" opacity=".5"') if dots and not number else ("L", 'stroke-width="2"')
        )
        parts.append(
            f'<path d="M{path.join(places)}h0" fill="none" stroke="{colour}" stroke-linecap="round" {width}/>'
        )
        parts.append(f'<text x="{_LEFT + 190 * number}" y="18" fill="{colour}">{escape(name)}</text>')
    return f'<svg viewBox="0 0 520 296" role="img">{"".join(parts)}</svg>'
