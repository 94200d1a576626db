"""The objective, its schedules and the training loop."""

import math
from itertools import cycle, repeat

import pytest
import torch
from torch import nn

import zoo
from zoo.core.errors import ZooError
from zoo.core.interfaces import Alignment, Loss
from zoo.core.nn.network import Batch, Network
from zoo.core.recipe import ObjectiveTerm, TrainingConfig
from zoo.core.runtime.device import Runtime
from zoo.core.runtime.seeding import seed_rng
from zoo.core.schedules import compute_inverse_decay, compute_one_cycle, compute_sigmoid_ramp
from zoo.core.training.loop import BatchStream, run_training_loop
from zoo.core.training.objective import Objective

RUNTIME = Runtime.create("cpu", "fp32")
BATCH = Batch(torch.eye(2).reshape(2, 2, 1, 1), torch.arange(2))


class FunctionLoss(Loss):
    default_weight = 3

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, outputs):
        return self.function(outputs)


class ProgressAlignment(Alignment):
    def forward(self, source, target, progress):
        return torch.tensor(progress)


class PoolingBackbone(nn.Conv2d):
    def forward(self, x):
        x = super().forward(x)
        return zoo.Features(x, x.mean((2, 3)))


def create_objective(**terms):
    return Objective(
        {name: ObjectiveTerm(part={"name": name}, **settings) for name, (_, settings) in terms.items()},
        {name: part for name, (part, _) in terms.items()},
    )


def create_network():
    return Network(nn.Identity(), PoolingBackbone(2, 2, 1), nn.Sequential(), nn.Identity(), nn.Linear(2, 2), 2)


def create_cross_entropy_term(**settings):
    return zoo.build("loss", "cross-entropy"), {"on": "target"} | settings


def test_schedules_match_their_formulas():
    assert compute_sigmoid_ramp(0.3) == pytest.approx(2 / (1 + math.exp(-3)) - 1)
    assert compute_inverse_decay(0.5, 10) == pytest.approx(6**-0.75)
    assert [compute_one_cycle(progress) for progress in (0, 0.25, 0.625, 1)] == pytest.approx([0.04, 1, 0.5, 0])


@pytest.mark.parametrize(
    ("progress", "expected_loss", "expected_roles"),
    [
        (0, 3, {"target"}),
        (0.25, 3 + 0.5, {"target", "source"}),
        (0.75, 3 + 0.5 + 2 * 0.5 * compute_sigmoid_ramp(0.5), {"target", "source", "unlabelled"}),
    ],
)
def test_terms_activate_at_start_with_weight_and_relative_progress(progress, expected_loss, expected_roles):
    constant_loss = FunctionLoss(lambda _: torch.ones(()))
    objective = create_objective(
        first=(constant_loss, {"on": "target"}),
        second=(constant_loss, {"on": "source", "weight": 0.5, "start": 0.25}),
        third=(ProgressAlignment(), {"on": "both", "weight": 2, "start": 0.5, "ramp": True}),
    )
    assert objective.get_required_roles(progress) == expected_roles
    assert float(objective(dict.fromkeys(expected_roles), progress)[0]) == pytest.approx(expected_loss)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_loop_reduces_loss_and_leaves_network_in_eval_mode(optimizer):
    with seed_rng(0):
        network = create_network()
    config = TrainingConfig(steps=60, batch=2, lr=0.1, optimizer=optimizer)
    history = run_training_loop(
        create_objective(loss=create_cross_entropy_term()),
        {"target": [BatchStream(network, repeat(BATCH))]},
        config,
        RUNTIME,
    )
    assert [step for step, _ in history["loss"]] == list(range(60))
    assert history["loss"][-1][1] < history["loss"][0][1] / 10
    assert not network.training


@pytest.mark.parametrize(
    ("schedule", "factor"),
    [
        ("constant", lambda _: 1),
        ("one-cycle", compute_one_cycle),
        ("inverse", lambda progress: compute_inverse_decay(progress, 10)),
    ],
)
def test_learning_rate_follows_schedule_and_backbone_multiplier(schedule, factor):
    network = create_network()
    biases = network.head.bias, network.backbone.bias
    initial_biases = [bias.tolist()[0] for bias in biases]
    unit_gradient_term = FunctionLoss(lambda _: biases[0][0] + biases[1][0]), {"on": "target", "weight": 1}
    config = TrainingConfig(steps=8, batch=2, lr=0.1, momentum=0, backbone_lr=0.25, schedule=schedule)
    run_training_loop(
        create_objective(loss=unit_gradient_term), {"target": [BatchStream(network, repeat(BATCH))]}, config, RUNTIME
    )
    displacement = sum(0.1 * factor(step / 8) for step in range(8))
    assert [bias.tolist()[0] for bias in biases] == pytest.approx(
        [initial_biases[0] - displacement, initial_biases[1] - displacement / 4], abs=1e-5
    )


def test_source_streams_alternate_and_are_not_read_before_start():
    draw_order = []

    def create_stream(name):
        return BatchStream(create_network(), (draw_order.append(name) or BATCH for _ in repeat(None)))

    objective = create_objective(
        target=create_cross_entropy_term(), source=create_cross_entropy_term(on="source", start=0.5)
    )
    run_training_loop(
        objective,
        {"target": [create_stream("t")], "source": [create_stream("a"), create_stream("b")]},
        TrainingConfig(steps=6, batch=2, lr=0.1),
        RUNTIME,
    )
    assert "".join(draw_order) == "tttatbtat"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda outputs: outputs.logits.sum() * math.nan, "step 0.*'diverging' became nan.*training.lr"),
        (lambda outputs: (outputs.logits.sum() * 0).sqrt(), "'weights' became nan"),
    ],
)
def test_nan_loss_or_nan_final_gradient_stops_training(function, message):
    objective = create_objective(diverging=(FunctionLoss(function), {"on": "target"}))
    with pytest.raises(ZooError, match=message):
        run_training_loop(
            objective,
            {"target": [BatchStream(create_network(), repeat(BATCH))]},
            TrainingConfig(steps=1, batch=2, lr=0.1),
            RUNTIME,
        )


@pytest.mark.parametrize(("norm_name", "shape"), [("batch", (2,)), ("switchable-whitening", (1, 2, 1))])
def test_statistics_batches_replace_running_mean_with_that_of_final_weights_on_target(norm_name, shape):
    """The source has another mean, and the weights before the norm change at each step."""
    network, norm = create_network(), zoo.build("norm", norm_name, channels=2)
    network.blocks.append(norm)
    target_batches = [Batch(BATCH.x + shift, BATCH.labels) for shift in (0, 1, 5)]
    streams = {
        "target": [BatchStream(network, cycle(target_batches))],
        "source": [BatchStream(network, repeat(Batch(BATCH.x - 9, BATCH.labels)))],
    }
    objective = create_objective(target=create_cross_entropy_term(), source=create_cross_entropy_term(on="source"))
    run_training_loop(objective, streams, TrainingConfig(steps=4, batch=2, lr=0.1, statistics_batches=3), RUNTIME)
    expected = network.backbone(torch.cat([batch.x for batch in target_batches])).pooled.mean(0)
    torch.testing.assert_close(norm.running_mean, expected.reshape(shape))
    assert (norm.momentum, norm.training) == (0.1, False)


def test_default_statistics_batches_is_omitted_from_dump():
    """The dump is hashed into the keys of stored results and training states."""
    assert "statistics_batches" not in TrainingConfig(steps=1, batch=2, lr=1).model_dump()
