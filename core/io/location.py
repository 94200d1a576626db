"""Resolves `path:selector` arguments, and converts libraries' read errors to `ZooError`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zoo.core.errors import ZooError


def resolve_path(location: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """Returns the absolute path in `location`, and the variable or field name after its last colon, if any."""
    full_path = os.path.expanduser(location)  # noqa: PTH111  (Path would normalise the slashes in a variable name.)
    file_path, _, selector = full_path.rpartition(":")
    if full_path and os.path.exists(full_path):  # noqa: PTH110  (Path.exists raises on a name that is too long.)
        return Path(full_path).absolute(), None
    if Path(file_path).suffix and Path(file_path).exists():  # A drive letter has no suffix.
        return Path(file_path).absolute(), selector or None
    raise ZooError(f"There is no file {file_path if Path(file_path).suffix else full_path!r}. Check the path.")


def get_file_identity(location: str | os.PathLike[str]) -> object:
    """Returns a key that is equal for all paths to the same file, with or without a `:selector`."""
    try:
        stat_result = resolve_path(location)[0].stat()
    except ZooError:
        return Path(location).expanduser().resolve()
    return stat_result.st_dev, stat_result.st_ino


def format_relative_path(path: Path, directory: Path) -> str:
    """Returns `path` relative to `directory`, so that both can be moved together. On another drive it is absolute."""
    path, directory = path.resolve(), directory.resolve()
    return (path.relative_to(directory, walk_up=True) if path.anchor == directory.anchor else path).as_posix()


def is_hidden(name: str) -> bool:
    """Returns whether `name` is a dotfile, or a metadata directory that an operating system creates."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


@contextmanager
def wrap_read_errors(path: object, format_name: str) -> Iterator[None]:
    """Converts errors in reading `path` to `ZooError`. On a corrupt file, a library can raise almost any exception.

    `format_name` completes the message "cannot be read as ...", for example "a raster".
    """
    try:
        yield
    except (ZooError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise ZooError(f"There is no file {error.filename or path}. Check the path.") from error
    except PermissionError as error:
        raise ZooError(f"{error.filename or path} is not readable. Check its permissions.") from error
    except Exception as error:
        reason = str(error.__cause__ or error).rstrip(".") or type(error).__name__
        raise ZooError(
            f"{path} cannot be read as {format_name}: {reason}. "
            "It may be truncated, damaged or in another format: copy or export it again."
        ) from error
