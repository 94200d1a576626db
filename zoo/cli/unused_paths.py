"""Choosing output paths that do not exist yet, for `zoo suggest`."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from zoo.cards.files import SUGGESTIONS_STEM


def find_suggestions_path(run_directory: Path, extension: str) -> Path:
    """Returns the first unused file in the sequence suggestions, suggestions-2, suggestions-3."""
    suffixes = itertools.chain([""], _generate_suffixes(2))
    return _find_unused_path(run_directory / f"{SUGGESTIONS_STEM}{suffix}{extension}" for suffix in suffixes)


def find_next_run_directory(run_directory: Path) -> Path:
    """Returns the next unused sibling in the sequence ip, ip-2, ip-3."""
    directory = run_directory if run_directory.name not in ("", "..") else run_directory.resolve()
    match = re.fullmatch(r"(.+)-(\d{1,3})", directory.name)
    stem, number = (match[1], int(match[2])) if match else (directory.name, 1)
    return _find_unused_path(directory.with_name(stem + suffix) for suffix in _generate_suffixes(number + 1))


def _generate_suffixes(start: int) -> Iterator[str]:
    return (f"-{number}" for number in itertools.count(start))


def _find_unused_path(paths: Iterator[Path]) -> Path:
    return next(path for path in paths if not path.exists())
