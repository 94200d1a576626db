"""Writing CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Writes `header` and `rows`. Prefixes an apostrophe to text that a spreadsheet would evaluate as a formula."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([_escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def unescape_formula(cell: str) -> str:
    """Returns `cell` without the apostrophe that `write_csv` prefixes."""
    return cell[1:] if cell == _escape_formula(cell[1:]) else cell


def _escape_formula(cell: str) -> str:
    return f"'{cell}" if cell.lstrip(" ").startswith(FORMULA_PREFIXES) else cell
