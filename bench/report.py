"""Renders results as Markdown tables and as an SVG chart."""

import re
from collections.abc import Callable
from pathlib import Path
from xml.sax.saxutils import escape

from .engines import ENGINES
from .results import Results, Workload


def figure(value: float | None) -> str:
    """Three significant digits, and no exponent."""
    if value is None:
        return ""
    return f"{value:,.{sum(value < limit for limit in (100, 10, 1))}f}"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    """A table whose columns line up in a terminal too."""
    widths = [max(4, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells: list[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return "| " + " | ".join(padded) + " |"

    return "\n".join(map(line, [header, rule, *rows]))


def cell(workload: Workload, engine: str, key: str) -> str:
    if engine not in workload.rows:
        return ""
    return workload.fault(engine) or figure(workload.rows[engine].get(key))


def table(results: Results, columns: dict[str, Callable[[Workload], str]]) -> str:
    """A row for each workload. Columns with nothing in them are left out."""
    workloads = results.workloads.values()
    columns = {title: text for title, text in columns.items() if any(map(text, workloads))}
    return markdown(["workload", *columns], [[w.name, *(text(w) for text in columns.values())] for w in workloads])


def tables(results: Results) -> str:
    def by_engine(key: str) -> dict[str, Callable[[Workload], str]]:
        return {engine: lambda w, engine=engine: cell(w, engine, key) for engine in results.engines()}

    times = {
        "kernels": lambda w: str(w.rows.get("weft", {}).get("kernels", "")),
        "from C": lambda w: cell(w, "weft", "us_from_c"),
        **by_engine("us"),
        "speed-up": lambda w: f"{w.speedup():.2f}x" if w.speedup() else "",
    }
    legend = [
        "- from C: `wf_plan_run` in a C loop; the next columns add the cost of Python",
        *(f"- {engine}: {ENGINES[engine]}" for engine in results.engines()),
        "- speed-up: the fastest peer whose values are right, over weft",
    ]
    runs = [f"Measured by `{run['command']}` on {run['hardware']}: {run['versions']}." for run in results.runs]
    parts = [
        *runs,
        "Microseconds a step:",
        table(results, times),
        "\n".join(legend),
    ]
    if any("first_s" in row for workload in results.workloads.values() for row in workload.rows.values()):
        parts.append("Seconds to the first result. Caches start empty for each workload, and its engines share them:")
        parts.append(table(results, by_engine("first_s")))
    return "\n\n".join(parts) + "\n"


def chart(results: Results) -> str:
    """A bar for each workload: its speed-up over the fastest peer."""
    left, span, top, pitch = 140, 380, 60, 24
    workloads = list(results.workloads.values())
    scale = span / max([2.0, *(workload.speedup() or 0 for workload in workloads)])
    bottom = top + pitch * len(workloads)

    def text(x: float, y: float, words: str, attributes: str = "") -> str:
        return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(words)}</text>'

    hardware = ", ".join(dict.fromkeys(run["hardware"] for run in results.runs))
    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, 24, "weft's speed-up over the fastest peer", 'font-size="16" font-weight="bold"'),
        text(16, 43, hardware, 'fill="#555"'),
    ]
    for row, workload in enumerate(workloads):
        y, speedup, peer = top + pitch * row, workload.speedup(), workload.best_peer()
        shapes.append(text(left - 8, y + 14, workload.name, 'text-anchor="end"'))
        if speedup:
            colour = "#2b6cb0" if speedup >= 1 else "#c05621"
            shapes.append(f'<rect x="{left}" y="{y}" width="{speedup * scale:.1f}" height="18" fill="{colour}"/>')
            label = f"{speedup:.2f}x: {figure(workload.time('weft'))} µs, {peer} {figure(workload.time(peer))} µs"
        else:
            label = ("weft" in workload.rows and workload.fault("weft")) or "not compared"
        shapes.append(text(left + max(speedup or 0, 1) * scale + 6, y + 14, label))
    shapes.append(f'<path d="M{left + scale:.1f} {top - 4}V{bottom}" stroke="#222" stroke-dasharray="3"/>')
    shapes.append(text(left + scale, bottom + 16, "1x", 'text-anchor="middle"'))
    size = f'width="{left + span + 340}" height="{bottom + 28}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *shapes, "</svg>\n"])


def publish(results: Results, page: Path) -> None:
    """Writes the chart beside the page, and the tables between the page's markers for the device."""
    device = results.runs[0]["device"]
    begin, end = f"<!-- bench {device} -->", f"<!-- end of bench {device} -->"
    picture = page.with_name(f"speedup-{device}.svg")
    section = f"{begin}\n![weft's speed-up over the fastest peer]({picture.name})\n\n{tables(results)}{end}"
    text, found = re.subn(f"{begin}.*{end}", lambda _: section, page.read_text(), flags=re.DOTALL)
    picture.write_text(chart(results))
    page.write_text(text if found else f"{text}\n{section}\n")
