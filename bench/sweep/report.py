"""The sweep's results as Markdown, the worst first."""

import math
import re
from pathlib import Path
from statistics import geometric_mean

from ..report import figure, markdown
from ..results import Row

TOLERATED = 1.25


def fault(row: Row) -> str | None:
    return "failed" if "failed" in row else None if row["right"] else f"wrong ({row['error']:.2g})"


def ratio(row: Row) -> float:
    return math.inf if fault(row) else row["us"] / row["torch_us"]


def by_family(rows: list[Row]) -> str:
    def line(name: str, members: list[Row]) -> list[str]:
        ratios = [ratio(row) for row in members if not fault(row)] or [math.nan]
        behind = sum(ratio(row) > TOLERATED for row in members)
        return [name, str(len(members)), f"{geometric_mean(ratios):.2f}", f"{max(ratios):.2f}", str(behind)]

    families: dict[str, list[Row]] = {}
    for row in rows:
        families.setdefault(row["case"].partition("/")[0], []).append(row)
    lines = [line(name, members) for name, members in (families | {"all": rows}).items()]
    return markdown(["family", "cases", "mean ratio", "worst", f"over {TOLERATED}"], lines)


def by_case(rows: list[Row]) -> str:
    def line(row: Row) -> list[str]:
        times = [figure(row.get(key)) for key in ("floor_us", "us_from_c", "us", "torch_us")]
        return [row["case"], row.get("operands", ""), *times, fault(row) or f"{ratio(row):.2f}"]

    return markdown(["case", "operands", "floor", "from C", "weft", "PyTorch", "ratio"], list(map(line, rows)))


def halves(rows: list[Row]) -> str:
    """Compares each case in a half type with its twin in float32, as timed beside it if it was."""
    times = {row["case"]: row["us"] for row in rows if not fault(row)}
    twins = {name: re.sub("/b?float16/", "/float32/", name) for name in times if "float16/" in name}
    ratios = {name: times[name] / times[twin] for name, twin in twins.items() if twin in times}
    ratios |= {row["case"]: row["us"] / row["float32_us"] for row in rows if "float32_us" in row and not fault(row)}
    if not ratios:
        return ""
    worst = max(ratios, key=ratios.get)
    return (
        f"Over {len(ratios)} ops a half type takes {geometric_mean(ratios.values()):.2f} of float32's time. "
        f"{sum(value > 1.1 for value in ratios.values())} take over 1.1, and the most is {ratios[worst]:.2f} ({worst})."
    )


def tables(run: Row, rows: list[Row], worst: int) -> str:
    rows = sorted(rows, key=ratio, reverse=True)
    parts = [
        f"Measured by `{run['command']}` on {run['hardware']}: {run['versions']}.",
        by_family(rows),
        "The worst cases, in microseconds:",
        by_case(rows[:worst]),
        halves(rows),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def publish(text: str, device: str, page: Path) -> None:
    begin, end = f"<!-- sweep {device} -->", f"<!-- end of sweep {device} -->"
    section = f"{begin}\n{text}{end}"
    contents, found = re.subn(f"{begin}.*{end}", lambda _: section, page.read_text(), flags=re.DOTALL)
    page.write_text(contents if found else f"{contents}\n{section}\n")
