"""A thread pool for torch work. One task per core has higher throughput than one task on all cores."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T], max_workers: int | None = None) -> Iterator[R]:
    """Yields `function(item)` for each of `items`, in order. Up to `max_workers` threads divide torch's cores."""
    import torch  # Opening a scene imports this module, and must not load torch.

    core_count = torch.get_num_threads()
    worker_count = max(1, min(core_count, len(items), max_workers or core_count))
    cores_per_worker = core_count // worker_count
    try:
        with ThreadPoolExecutor(worker_count, initializer=torch.set_num_threads, initargs=(cores_per_worker,)) as pool:
            yield from pool.map(function, items)
    finally:
        torch.set_num_threads(core_count)  # Otherwise threads that start later inherit `cores_per_worker`.
