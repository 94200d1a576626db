"""The training loop that every method uses."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor, nn

from zoo.core.errors import ZooError
from zoo.core.interfaces import Outputs
from zoo.core.nn.network import Batch, Network
from zoo.core.progress import track_progress
from zoo.core.recipe import TrainingConfig
from zoo.core.runtime.device import Runtime
from zoo.core.schedules import compute_inverse_decay, compute_one_cycle
from zoo.core.shards import average_gradients
from zoo.core.training import resume
from zoo.core.training.objective import Objective
from zoo.core.training.running_statistics import recompute_running_statistics
from zoo.core.training.state import LossHistory, TrainingState
from zoo.core.training.updates import UpdateRule

log = logging.getLogger(__name__)


class BatchStream(NamedTuple):
    """An infinite iterator of batches, and the network that they pass through."""

    network: Network
    batches: Iterator[Batch]
    load: Callable[[Batch], Batch] = lambda batch: batch
    """Expensive deterministic work, such as decoding. It is skipped for resumed steps and other ranks' rows."""

    def prepare_batch(self, batch: Batch, device: torch.device) -> Batch:
        """Returns this rank's rows of `batch`, loaded and on `device`."""
        return self.load(batch.select_rank_rows()).to(device)


def run_training_loop(
    objective: Objective,
    streams: Mapping[str, Sequence[BatchStream]],
    config: TrainingConfig,
    runtime: Runtime,
    description: str = "Training",
    signature: resume.TrainingSignature | None = None,
) -> LossHistory:
    """Trains the streams' networks in place for `config.steps` steps, and returns each term's values.

    `streams` maps the roles that the objective reads ("target", "source", "unlabelled") to their streams. Several
    streams of one role alternate. All updates of a step read the same batches. With a `signature`, the state is saved
    and resumed under that signature and `description`.
    """
    networks = [stream.network for role_streams in streams.values() for stream in role_streams]
    modules = nn.ModuleList([*networks, objective]).to(runtime.device).train()
    optimizer, scaler = _create_optimizer(modules, networks[0].backbone, config), runtime.create_grad_scaler()
    base_rates = [group["lr"] for group in optimizer.param_groups]
    update_rule = UpdateRule(config.updates, objective, networks)
    stream_cycles = {role: cycle(streams[role]) for role in streams}
    state = TrainingState(modules, optimizer, scaler, runtime.device)
    if (state_file := resume.get_state_file(signature, description)) and state_file.restore(state.restore):
        log.info("%s resumes after step %d of %d.", description, state.completed_steps, config.steps)

    for step in track_progress(range(config.steps), description):
        progress = step / config.steps
        active_streams = {role: next(stream_cycles[role]) for role in sorted(objective.get_required_roles(progress))}
        global_batches = {role: next(stream.batches) for role, stream in active_streams.items()}
        if step < state.completed_steps:
            continue
        batches = {
            role: active_streams[role].prepare_batch(batch, runtime.device) for role, batch in global_batches.items()
        }
        for group, base_rate in zip(optimizer.param_groups, base_rates, strict=True):
            group["lr"] = base_rate * _compute_lr_factor(config, step)
        step_losses: dict[str, float] = {}
        for updates in update_rule.list_forward_passes(progress):
            roles = objective.get_required_roles(progress, {name for update in updates for name in update.factors})
            with runtime.autocast(), runtime.select_linear_backend():
                outputs = _run_forward_pass(
                    active_streams, {role: batches[role] for role in sorted(roles)}, config.joint
                )
            optimizer.zero_grad()
            for update in updates:
                with runtime.autocast():
                    total_loss, losses = objective(outputs, progress, update.factors)
                step_losses = _check_finite(losses, step) | step_losses
                if total_loss.requires_grad:
                    scaler.scale(total_loss).backward(inputs=update.parameters, retain_graph=update is not updates[-1])
            average_gradients(modules)
            scaler.step(optimizer)
            scaler.update()
        for name, loss in step_losses.items():
            state.history.setdefault(name, []).append((step, loss))
        state.completed_steps += 1
        if state_file and state_file.is_save_due(is_last_step=state.completed_steps == config.steps):
            state_file.write(state.to_bytes())

    _check_finite({"weights": torch.nn.utils.get_total_norm(modules.parameters())}, config.steps)
    stream = next(streams[role][0] for role in ("target", "unlabelled", "source") if streams.get(role))
    final_batches = islice(stream.batches, config.statistics_batches)
    recompute_running_statistics(stream.network, (stream.prepare_batch(b, runtime.device) for b in final_batches))
    modules.eval().zero_grad()
    return state.history


def _run_forward_pass(streams: Mapping[str, BatchStream], batches: dict[str, Batch], joint: bool) -> dict[str, Outputs]:
    """Returns the outputs by role. With `joint`, source and unlabelled batches of one network share a pass."""
    outputs = {}
    has_both_domains = {"source", "unlabelled"} <= set(batches)
    if joint and has_both_domains and streams["source"].network is streams["unlabelled"].network:
        joint_outputs = streams["source"].network.forward_jointly(batches.pop("source"), batches.pop("unlabelled"))
        outputs["source"], outputs["unlabelled"] = joint_outputs
    return outputs | {role: streams[role].network(batch) for role, batch in batches.items()}


def _check_finite(scalars: Mapping[str, Tensor], step: int) -> dict[str, float]:
    """Returns `scalars` as floats, with one device synchronisation. Raises `ZooError` if any is not finite."""
    values = torch.stack([scalar.detach().float() for scalar in scalars.values()]).tolist()
    for name, value in zip(scalars, values, strict=True):
        if not math.isfinite(value):
            raise ZooError(
                f"Training stopped at step {step}: the loss is not finite ({name!r} became {value}). "
                "Lower the learning rate (--set training.lr=...) or the weight of that term."
            )
    return dict(zip(scalars, values, strict=True))


def _create_optimizer(modules: nn.Module, backbone: nn.Module | None, config: TrainingConfig) -> torch.optim.Optimizer:
    backbone_parameters = set(backbone.parameters()) if backbone else set()
    trainable = [parameter for parameter in modules.parameters() if parameter.requires_grad]
    groups = [
        {"params": [parameter for parameter in trainable if parameter not in backbone_parameters], "lr": config.lr},
        {
            "params": [parameter for parameter in trainable if parameter in backbone_parameters],
            "lr": config.lr * config.backbone_lr,
        },
    ]
    if config.optimizer != "sgd":
        optimizer_type = torch.optim.AdamW if config.optimizer == "adamw" else torch.optim.Adam
        return optimizer_type(groups, weight_decay=config.weight_decay, fused=True)
    nesterov = config.nesterov and config.momentum > 0
    return torch.optim.SGD(
        groups, momentum=config.momentum, nesterov=nesterov, weight_decay=config.weight_decay, foreach=True
    )


def _compute_lr_factor(config: TrainingConfig, step: int) -> float:
    progress = step / config.steps
    if config.schedule == "one-cycle":
        return compute_one_cycle(progress)
    if config.schedule == "halving":
        return math.pow(0.5, step * config.decay // config.steps)
    return compute_inverse_decay(progress, config.decay) if config.schedule == "inverse" else 1
