"""Scores each training of LGDAF-Net's `paper` recipe by several rules, on Indian Pines with 15 shots and no source.

- oa, aa, kappa: the last weights, as `zoo fit` reports them.
- nearest neighbour: the class of the nearest training pixel in feature space, as in DCFSL.
- running averages: the last weights with the batch norms' statistics from training.
- oracle: the best of 40 such checkpoints on a tenth of the test pixels, as in CFSL-KT. It reads test labels.
"""

from copy import deepcopy
from itertools import count
from unittest.mock import patch

import numpy as np
import torch
from measuring import FIRST_SEED, create_parser, map_in_parallel
from torch.optim.optimizer import register_optimizer_step_post_hook

import zoo
from zoo.pixels import training
from zoo.pixels.inference import embed_pixels
from zoo.plugins.hyperspectral.indian_pines import load_indian_pines

CHECKPOINT_COUNT = 40


def fit_with_checkpoints(model, seed):
    """Fits `model`, and returns its target's `LabelledDomain` and the network's state at each checkpoint."""
    states, steps = [], count(1)
    interval = model.config.recipe.training.steps // CHECKPOINT_COUNT

    def save_state(*_):
        if next(steps) % interval == 0:
            states.append(deepcopy(spy.call_args.args[1].network.state_dict()))

    with (
        patch.object(training, "create_streams", wraps=training.create_streams) as spy,
        register_optimizer_step_post_hook(save_state),
    ):
        model.fit(shots=15, seed=seed)
    return spy.call_args.args[1], states


@torch.no_grad()
def measure_rules(seed):
    """Returns each figure by name, in percent."""
    model = zoo.create("lgdaf", "ip", recipe="paper")
    with torch.enable_grad():
        domain, states = fit_with_checkpoints(model, seed)
    metrics, network = model.evaluate(), model.classifier.network
    truth = np.load(load_indian_pines().labels).astype(int) - 1
    truth[domain.pixels.rows, domain.pixels.cols] = -1
    test_pixels = np.argwhere(truth >= 0)
    selection_pixels = np.random.default_rng(seed).permutation(test_pixels)[: len(test_pixels) // 10]

    def compute_embeddings(pixels):
        return embed_pixels(model.classifier, domain.features, pixels, model.runtime)

    def compute_accuracy(classes, pixels):
        return 100 * np.mean(classes == truth[*pixels.T])

    def score_checkpoint(state, pixels=selection_pixels):
        network.load_state_dict(state)
        return compute_accuracy(network.head(compute_embeddings(pixels)).argmax(1).numpy(force=True), pixels)

    distances = torch.cdist(compute_embeddings(test_pixels), compute_embeddings(domain.pixels.pixels))
    return metrics.headline() | {
        "nearest neighbour": compute_accuracy(domain.pixels.classes[distances.argmin(1).cpu()], test_pixels),
        "running averages": score_checkpoint(states[-1], test_pixels),
        "oracle": score_checkpoint(max(states, key=score_checkpoint), test_pixels),
    }


if __name__ == "__main__":
    create_parser(__doc__).parse_args()
    results = map_in_parallel(measure_rules, [(seed,) for seed in range(FIRST_SEED, FIRST_SEED + 5)])
    for name in results[0]:
        values = [result[name] for result in results]
        print(f"{name}: {np.mean(values):.2f} ± {np.std(values, ddof=1):.2f}")
