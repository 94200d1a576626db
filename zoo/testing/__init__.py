"""Contract checks for registered parts, for use in a plugin's tests."""

from collections.abc import Callable
from typing import Any

from zoo.core.errors import ZooError
from zoo.core.runtime.seeding import seed_rng
from zoo.registry import list_parts
from zoo.registry.catalogue import get_part
from zoo.testing import calibrators, layers, resources, strategies, task_parts, training
from zoo.testing.checker import ContractError, PartChecker

__all__ = ["ContractError", "check_part"]

_CHECKS_BY_KIND: dict[str, Callable[[PartChecker], None]] = {
    "method": resources.check_method,
    "dataset": resources.check_dataset,
    "weights": resources.check_weights,
    "features": task_parts.check_features,
    "backbone": layers.check_backbone,
    "block": layers.check_block,
    "norm": layers.check_norm,
    "head": layers.check_head,
    "corrector": task_parts.check_corrector,
    "classifier": task_parts.check_classifier,
    "loss": training.check_loss,
    "alignment": training.check_alignment,
    "sampler": training.check_sampler,
    "refiner": task_parts.check_refiner,
    "calibrator": calibrators.check_calibrator,
    "strategy": strategies.check_strategy,
}


def check_part(kind: str, name: str, /, *, download: bool = False, **options: Any) -> None:
    """Runs the part registered as `kind` and `name` on synthetic data. Raises `ContractError` at the first violation.

    `options` are the part's constructor options or, for a method, overrides of its recipes. The options `channels`,
    `features`, `classes` and `batch` replace the default test sizes. Unless `download` is true, checks that may need
    network access are skipped: opening a dataset, loading weights, and training a method whose backbone has published
    weights.

    >>> check_part("alignment", "cdan", entropy=True)
    """
    list_parts(kind)  # Raises if `kind` is unknown.
    checker = PartChecker(get_part(kind, name), name, options, download)
    try:
        with seed_rng(0):
            _CHECKS_BY_KIND[kind](checker)
    except ContractError:
        raise
    except ZooError as error:
        raise checker.create_error(f"failed while {checker.stage}: {error}") from error
    except Exception as error:
        raise checker.create_error(f"raised {error!r} while {checker.stage}.") from error
