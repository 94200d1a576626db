"""Re-estimating the running statistics of normalisation layers after training."""

from collections.abc import Iterable
from typing import Any

import torch

from zoo.core.nn.network import Batch, Network


@torch.no_grad()
def recompute_running_statistics(network: Network, batches: Iterable[Batch]) -> None:
    """Replaces the running statistics of `network`, in training mode, with their unweighted means over `batches`.

    The moving averages from training lag behind the weights, and mix the domains that share a layer.
    `torch.optim.swa_utils.update_bn` would skip layers other than batch norm, and reset frozen ones.
    """
    norms: list[Any] = [layer for layer in network.modules() if hasattr(layer, "momentum")]
    momenta = [norm.momentum for norm in norms]
    for batch_count, batch in enumerate(batches, 1):
        for norm in norms:
            norm.momentum = 1 / batch_count
        network(batch)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
