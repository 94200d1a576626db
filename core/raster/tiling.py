"""Scene-sized arrays that are computed lazily per tile. A large array is never held in memory at once."""

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from tempfile import TemporaryFile, gettempdir
from threading import Lock
from typing import Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from zoo.core import distributed
from zoo.core.errors import ZooError
from zoo.core.memory import release_free_memory
from zoo.core.progress import track_progress
from zoo.core.raster.cube import FloatArray, IntArray
from zoo.core.threads import map_in_threads

Window = tuple[slice, slice]
TileOrigin = tuple[int, int]
"""The row and column of a tile's top-left pixel."""

TILE_SIZE = 504
MAX_CONCURRENT_TILES = 2
"""Computing a tile takes a few hundred megabytes."""
STRIP_VALUES = 4_000_000
MAX_IN_MEMORY_VALUES = 16_000_000


class Layer(Protocol):
    """A float32 array (rows, columns, channels) that is read by window. A no-data pixel is NaN in every channel."""

    @property
    def shape(self) -> tuple[int, int, int]: ...

    def __getitem__(self, window: Window) -> FloatArray: ...


def split_into_tiles(shape: tuple[int, ...], height: int, width: int) -> list[Window]:
    """Returns windows of up to `height` × `width` that partition `shape`, in row-major order from the origin."""
    return [
        (slice(top, min(top + height, shape[0])), slice(left, min(left + width, shape[1])))
        for top in range(0, shape[0], height)
        for left in range(0, shape[1], width)
    ]


def get_strip_size(shape: tuple[int, int, int]) -> tuple[int, int]:
    """Returns the height and width of a full-width strip, the fastest window to read from most cube files."""
    return max(1, STRIP_VALUES // (shape[1] * shape[2])), shape[1]


def expand_window(window: Window, margin: int, shape: tuple[int, ...]) -> tuple[Window, Window]:
    """Returns `window` expanded by `margin` and clipped to `shape`, and the position of `window` within that."""
    rows, cols = (
        slice(max(span.start - margin, 0), min(span.stop + margin, length))
        for span, length in zip(window, shape, strict=False)
    )
    return (rows, cols), _to_relative_window(window, rows.start, cols.start)


def read_padded(layer: Layer, top: int, left: int, height: int, width: int) -> FloatArray:
    """Returns a window of `layer` that may extend beyond its bounds. Out-of-bounds and no-data pixels are 0."""
    clipped, _ = expand_window((slice(top, top + height), slice(left, left + width)), 0, layer.shape)
    padded = np.zeros((height, width, layer.shape[2]), np.float32)
    padded[_to_relative_window(clipped, top, left)] = layer[clipped]
    padded[np.isnan(padded[..., 0])] = 0
    return padded


def _to_relative_window(window: Window, top: int, left: int) -> Window:
    rows, cols = window
    return slice(rows.start - top, rows.stop - top), slice(cols.start - left, cols.stop - left)


def _intersect_windows(first: Window, second: Window) -> Window:
    rows, cols = (slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return rows, cols


def _get_origin(window: Window) -> TileOrigin:
    return window[0].start, window[1].start


def _get_size(window: Window) -> tuple[int, int]:
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def read_overview(layer: Layer, max_size: int, channels: Sequence[int]) -> tuple[FloatArray, int]:
    """Returns `channels` of `layer`, subsampled to at most `max_size` rows and columns, and the stride used."""
    stride = math.ceil(max(layer.shape[:2]) / max_size)
    strips = split_into_tiles(layer.shape, *get_strip_size(layer.shape))
    subsampled = [layer[strip][-strip[0].start % stride :: stride, ::stride][..., channels] for strip in strips]
    return np.concatenate(subsampled), stride


def create_storage(shape: tuple[int, int, int]) -> "FloatArray | _DiskArray":
    """Returns an uninitialised layer that is written by window. It is in memory if small, or else on disk."""
    return np.empty(shape, np.float32) if math.prod(shape) <= MAX_IN_MEMORY_VALUES else _DiskArray(shape)


class LazyLayer:
    """A layer that calls `compute` once per tile, on first access. It is stored in memory if small, or else on disk.

    `dependency` is the lazy layer that `compute` reads, if any, and the margin that it reads around a tile. A tile
    that is all no-data in that layer is not computed.
    """

    def __init__(
        self,
        shape: tuple[int, int, int],
        tile_size: tuple[int, int],
        compute: Callable[[Window], FloatArray],
        dependency: "tuple[LazyLayer, int] | None" = None,
        max_workers: int = MAX_CONCURRENT_TILES,
    ) -> None:
        self._max_workers = max_workers
        self.shape, self._tile_size, self._compute, self._dependency = shape, tile_size, compute, dependency
        self._storage = create_storage(shape)
        self._computed: set[TileOrigin] = set()
        self._empty: set[TileOrigin] = set()
        """The computed tiles that are all no-data. They are not stored."""
        self._tile_locks: dict[TileOrigin, Lock] = {}

    def __getitem__(self, window: Window) -> FloatArray:
        self._compute_window(window)
        if not (empty_origins := self._empty.intersection(self._find_tile_origins(window))):
            return self._storage[window]
        values = np.full((*_get_size(window), self.shape[2]), np.nan, np.float32)
        for origin in set(self._find_tile_origins(window)) - empty_origins:
            overlap = _intersect_windows(window, self._get_tile(origin))
            values[_to_relative_window(overlap, *_get_origin(window))] = self._storage[overlap]
        return values

    def read_pixels(self, rows: IntArray, cols: IntArray, description: str = "Scoring") -> FloatArray:
        """Returns the pixels at `rows` and `cols`, as (N, channels). Only the tiles that contain any are computed."""
        values = np.empty((len(rows), self.shape[2]), np.float32)
        tile_height, tile_width = self._tile_size
        tile_indices = rows // tile_height * math.ceil(self.shape[1] / tile_width) + cols // tile_width
        tiles = split_into_tiles(self.shape, *self._tile_size)
        required_indices = np.unique(tile_indices).tolist()
        self._compute_tiles([tiles[index] for index in required_indices], description)
        for index in required_indices:
            is_in_tile, (top, left) = tile_indices == index, _get_origin(tiles[index])
            values[is_in_tile] = self[tiles[index]][rows[is_in_tile] - top, cols[is_in_tile] - left]
        return values

    def compute_all(self, description: str) -> Layer:
        """Computes every tile, and returns a layer that holds no reference to `compute` or its inputs."""
        self.compute_across_ranks(description)
        self._compute_tiles(split_into_tiles(self.shape, *self._tile_size), description)
        for tile in map(self._get_tile, self._empty):
            self._storage[tile] = self[tile]
        return self._storage

    def compute_across_ranks(self, description: str, windows: Sequence[Window] | None = None) -> None:
        """Divides the missing tiles among the ranks and computes them. With one process, it does nothing.

        Each rank then receives the other ranks' tiles that overlap its `windows`, or all of them. The dependency is
        computed first, because a tile needs its neighbours in that layer.
        """
        if distributed.get_world_size() == 1:
            return
        tiles = split_into_tiles(self.shape, *self._tile_size)
        requested = {
            origin for window in (tiles if windows is None else windows) for origin in self._find_tile_origins(window)
        }
        missing_by_rank = distributed.run_on_all_ranks(lambda: requested - self._computed)
        missing = set().union(*missing_by_rank)
        local_tiles = distributed.select_rank_items(
            [tile for tile in tiles if _get_origin(tile) in missing], lambda tile: math.prod(_get_size(tile))
        )
        if self._dependency:
            input_layer, margin = self._dependency
            input_windows = [expand_window(tile, margin, self.shape)[0] for tile in local_tiles]
            input_layer.compute_across_ranks(description, input_windows)
        tiles_by_rank = distributed.run_on_all_ranks(lambda: self._compute_tiles(local_tiles, description))
        for source_rank, source_tiles in enumerate(tiles_by_rank):
            for tile in source_tiles:
                requesting_ranks = {
                    rank for rank, origins in enumerate(missing_by_rank) if _get_origin(tile) in origins
                }
                if destination_ranks := requesting_ranks - {source_rank}:
                    self._broadcast_tile(tile, source_rank, destination_ranks)

    def _broadcast_tile(self, tile: Window, source_rank: int, destination_ranks: set[int]) -> None:
        values = np.empty((*_get_size(tile), self.shape[2]), np.float32)
        if distributed.get_rank() == source_rank:
            values[:] = self[tile]
        distributed.broadcast_array(values, source_rank)
        if distributed.get_rank() in destination_ranks:
            self._store_tile(_get_origin(tile), values)

    def _compute_tiles(self, tiles: list[Window], description: str) -> list[Window]:
        """Computes the missing `tiles` in threads, and returns `tiles`."""
        if missing := [tile for tile in tiles if _get_origin(tile) not in self._computed]:
            if self._dependency:  # One layer at a time, so that the layers' working memory does not add up.
                dependency, margin = self._dependency
                windows = (expand_window(tile, margin, self.shape)[0] for tile in missing)
                origins = sorted({origin for window in windows for origin in dependency._find_tile_origins(window)})
                dependency._compute_tiles([dependency._get_tile(origin) for origin in origins], description)
            with threadpool_limits(1, "blas"):  # Idle BLAS threads busy-wait on the cores that the workers need.
                results = map_in_threads(self._compute_window, missing, self._max_workers)
                list(track_progress(results, description, len(missing)))
        return tiles

    def _compute_window(self, window: Window) -> None:
        """Computes the tiles of `window` that no other thread has locked, and then waits for the locked tiles."""
        for blocking in (False, True):
            for origin in self._find_tile_origins(window):
                if origin in self._computed:
                    continue
                lock = self._tile_locks.setdefault(origin, Lock())
                if lock.acquire(blocking):
                    try:
                        if origin not in self._computed:
                            self._compute_tile(origin)
                    finally:
                        lock.release()

    def _compute_tile(self, origin: TileOrigin) -> None:
        tile = self._get_tile(origin)
        if self._dependency and self._dependency[0]._is_empty(tile):
            self._empty.add(origin)
            self._computed.add(origin)
        else:
            self._store_tile(origin, self._compute(tile))
            release_free_memory()

    def _is_empty(self, window: Window) -> bool:
        """Returns whether every tile that overlaps `window` is all no-data."""
        self._compute_window(window)
        return self._empty.issuperset(self._find_tile_origins(window))

    def _store_tile(self, origin: TileOrigin, values: FloatArray) -> None:
        if np.isnan(values[..., 0]).all():
            self._empty.add(origin)
        else:
            self._storage[self._get_tile(origin)] = values
        self._computed.add(origin)

    def _find_tile_origins(self, window: Window) -> Iterable[TileOrigin]:
        """Returns the origins of the tiles that overlap `window`."""
        tops, lefts = (
            range(span.start - span.start % length, span.stop, length)
            for span, length in zip(window, self._tile_size, strict=True)
        )
        return product(tops, lefts)

    def _get_tile(self, origin: TileOrigin) -> Window:
        (top, left), (height, width) = origin, self._tile_size
        return expand_window((slice(top, top + height), slice(left, left + width)), 0, self.shape)[0]


class _DiskArray:
    """A float32 array in a temporary file.

    It uses plain reads and writes. A memory map would count towards the process's memory, and crash on a full disk.
    """

    def __init__(self, shape: tuple[int, int, int]) -> None:
        self.shape = shape
        self._file, self._lock = TemporaryFile(), Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)

    def __setitem__(self, window: Window, values: FloatArray) -> None:
        try:
            with self._lock:
                for row, row_values in enumerate(values, window[0].start):
                    self._seek_pixel(row, window[1].start)
                    self._file.write(np.ascontiguousarray(row_values, np.float32).data)
                self._file.flush()
        except OSError as error:
            raise ZooError(
                f"Could not write temporary data to {gettempdir()}: {error.strerror}. "
                "Free some space there, or set TMPDIR to a directory on a larger disk."
            ) from error

    def __getitem__(self, window: Window) -> FloatArray:
        rows, cols = window
        values = np.empty((*_get_size(window), self.shape[2]), np.float32)
        with self._lock:
            for row, row_values in enumerate(values, rows.start):
                self._seek_pixel(row, cols.start)
                self._file.readinto(row_values)
        return values

    def _seek_pixel(self, row: int, col: int) -> None:
        self._file.seek((row * self.shape[1] + col) * self.shape[2] * 4)
