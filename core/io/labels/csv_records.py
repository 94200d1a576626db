"""Splits a table into records, in the CSV dialects that spreadsheets export."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from zoo.core.errors import ZooError
from zoo.core.io.labels.assembly import check_label_count
from zoo.core.io.labels.columns import normalise_column_name

DELIMITERS = ",;\t|"
MAX_HEADER_LINE = 100


class CsvHeader(NamedTuple):
    line_number: int
    """Counted from 1."""
    delimiter: str
    columns: list[str]

    def find_columns(self, keys: set[str]) -> list[int]:
        """Returns the indices of the columns whose normalised names are among `keys`."""
        return [index for index, column in enumerate(self.columns) if normalise_column_name(column) in keys]


def read_lines(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            check_label_count(sum(1 for _ in file) - 1, path.name)
            file.seek(0)
            return file.readlines()
    except UnicodeDecodeError as error:
        raise ZooError(f"{path} is not UTF-8 text. Save it again as 'CSV UTF-8'.") from error


def iterate_header_candidates(lines: list[str]) -> Iterator[CsvHeader]:
    """Yields each of the first `lines` split at each delimiter, because a title may precede the header."""
    for line_number, line in enumerate(lines[:MAX_HEADER_LINE], 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            yield CsvHeader(line_number, delimiter, [cell.strip() for cell in cells])


def parse_records(lines: list[str], header: CsvHeader, file_name: str) -> dict[int, list[str]]:
    """Returns the records after `header` by line number, each padded to at least the header's column count."""
    column_count, records = len(header.columns), {}
    reader = csv.reader(lines[header.line_number :], delimiter=header.delimiter, skipinitialspace=True)
    for row in reader:
        cells, line_number = [cell.strip() for cell in row], header.line_number + reader.line_num
        if not any(cells) or cells == header.columns or re.match(r"#(\s|$)", cells[0]):
            continue
        if any(cells[column_count:]):
            raise ZooError(
                f"Line {line_number} of {file_name} has more cells than the header. "
                f"Put values that contain {header.delimiter!r} in quotes."
            )
        records[line_number] = cells + [""] * (column_count - len(cells))
    return records
