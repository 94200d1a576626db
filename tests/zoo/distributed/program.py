"""The workload that runs in one process and in two. Each rank saves its results in observations-RANK.pt.

Importing torch dominates the cost, so one launch runs everything. With two processes, it ends by killing rank 1.
"""

import os
import signal
import sys
from collections import Counter
from contextlib import ExitStack
from itertools import count, repeat
from unittest.mock import patch

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook

import zoo
from zoo.bench import measurement
from zoo.cli import app, main
from zoo.core import distributed
from zoo.core.io import atomic
from zoo.core.nn.network import Batch, Network
from zoo.core.raster import tiling
from zoo.core.recipe import ObjectiveTerm, TrainingConfig
from zoo.core.runtime.device import Runtime
from zoo.core.runtime.seeding import seed_rng
from zoo.core.training.loop import BatchStream, run_training_loop
from zoo.core.training.objective import Objective
from zoo.images.extraction import CachedExtractor
from zoo.pixels import features, inference
from zoo.plugins.spatial.multiscale import MultiscaleFeatures
from zoo.registry.factory import get_options_schema

IMAGE_OPTIONS = (
    "--source ../source --target ../target --set backbone={name=timm/test_resnet,pretrained=false,size=32,trained=1} "
    "--set training.steps=6 --set training.batch=7 --set augment=true"
)
PIXEL_OPTIONS = "--target ../farm.npz --labels ../farm.npz --shots 5 --set training.steps=4 --set training.batch=7"
COMMANDS = {
    "scene": "predict ../pixels ../farm.npz --out map.tif --confidence confidence.tif",
    "scenes": "predict ../pixels ../a.npy ../b.npy ../c.npy --out maps",
    "frozen": "predict ../frozen ../unlabelled --out frozen.csv",
    "cached": "predict ../frozen ../unlabelled --out cached.csv",
    "tuned": "predict ../tuned ../unlabelled --out tuned.csv",
    "bench": "bench ../suite.toml --out bench",
    "fit pixels": f"fit lgdaf {PIXEL_OPTIONS} --source ../farm.npz --source-labels ../farm.npz --out lgdaf",
}
FLOAT64_FIT_COMMAND = (
    f"fit cdan {IMAGE_OPTIONS} --set training.optimizer=sgd --set alignment.hidden=8 --set baseline=false"
)
RESUMABLE_FIT_COMMAND = f"fit daan {IMAGE_OPTIONS} --set neck.dropout=0.3 --set alignment.hidden=8"
MIXED_PRECISION_FIT_COMMAND = (
    f"fit liegroup {IMAGE_OPTIONS} --set training.steps=2 --set baseline=false --precision bf16 --out mixed"
)
PART_OPTIONS = {"hidden": 6, "temperature": 1}
SPIED_FUNCTIONS = {
    "strips": (features, "_reduce_strip"),
    "feature_tiles": (MultiscaleFeatures, "_project_texture"),
    "probability_tiles": (inference, "classify_tile"),
    "refined_tiles": (inference._TileClassifier, "refine_probabilities"),
    "chunks": (CachedExtractor, "_run_part"),
    "runs": (measurement, "measure_run"),
    "writes": (atomic, "_replace_files"),
}


class NormalisingBackbone(zoo.Backbone):
    def __init__(self):
        super().__init__()
        whitening = zoo.build("norm", "switchable-whitening", channels=4)
        self.layers = nn.Sequential(nn.Conv2d(2, 4, 1), nn.BatchNorm2d(4), nn.Tanh(), whitening)
        self.inputs, self.random_values = [], []

    def forward(self, x):
        self.inputs.append(x.cpu())
        self.random_values.append(float(torch.rand(())) if distributed.get_world_size() > 1 else None)
        x = self.layers(x)
        return zoo.Features(x, x.mean((2, 3)), {"pooled": x.amax((2, 3))})


def train_two_steps(part, head="linear", joint=False):
    """Returns the losses, gradients and final state, and the backbone.

    Batches of 7 and 9 split unevenly over two ranks. Dropout masks match only where every rank repeats the computation.
    """
    with seed_rng(0):
        neck = nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5))
        head = zoo.build("head", head, features=5, classes=3)
        network = Network(nn.Identity(), NormalisingBackbone(), nn.Sequential(), neck, head, 5).double()
        options = {key: value for key, value in PART_OPTIONS.items() if key in get_options_schema(part).model_fields}
        term_module = zoo.build(part.kind, part.name, features=5, classes=3, **options).double()
        term_module.register_forward_pre_hook(lambda *_: torch.manual_seed(1) and None)
        term = ObjectiveTerm(part=part.name, on="both" if part.kind == "alignment" else "source", weight=1)
        objective = Objective({"term": term}, {"term": term_module})
        source = Batch(torch.randn(7, 2, 3, 3).double(), torch.arange(7) % 3, n_support=3)
        target = Batch(torch.randn(9, 2, 3, 3).double() + 0.5)
        streams = {
            "source": [BatchStream(network, repeat(source))],
            "unlabelled": [BatchStream(network, repeat(target))],
        }
        modules, gradients = nn.ModuleList([network, objective]), []

        def record_gradients(*_):
            gradients.append(
                {
                    name: parameter.grad.cpu()
                    for name, parameter in modules.named_parameters()
                    if parameter.grad is not None
                }
            )

        with register_optimizer_step_post_hook(record_gradients):
            # The gradient reversal coefficient is 0 in the first step, so two steps are needed.
            config = TrainingConfig(steps=2, batch=7, lr=1e-3, joint=joint)
            history = run_training_loop(objective, streams, config, Runtime.create())
    result = {
        "losses": torch.tensor(history["term"])[:, 1],
        "gradients": gradients,
        "state": modules.cpu().state_dict(),
    }
    return result, network.backbone


def run_command(command_line):
    """Runs `zoo …`, and returns this rank's non-zero call counts of `SPIED_FUNCTIONS`."""
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(tiling, TILE_SIZE=18, STRIP_VALUES=5000, MAX_IN_MEMORY_VALUES=10_000))
        spies = {
            name: stack.enter_context(
                patch.object(owner, attribute, side_effect=getattr(owner, attribute), autospec=True)
            )
            for name, (owner, attribute) in SPIED_FUNCTIONS.items()
        }
        assert not app(command_line.split(), standalone_mode=False)
    return dict(+Counter({name: spy.call_count for name, spy in spies.items()}))


def capture_error(function):
    try:
        function()
    except zoo.ZooError as error:
        return str(error)
    return None


def record_observations():
    observations = {
        "call_counts": {name: run_command(command_line) for name, command_line in COMMANDS.items()},
        "steps": {},
    }
    # In float32, normalisation over so few values amplifies rounding errors.
    torch.set_default_dtype(torch.float64)
    observations["call_counts"]["fit images"] = run_command(f"{FLOAT64_FIT_COMMAND} --set training.steps=3 --out cdan")
    torch.set_default_dtype(torch.float32)
    for part in [*zoo.list_parts("alignment"), *zoo.list_parts("loss")]:
        for joint in (False, True) if part.name in ("lmmd", "positionwise", "lgmmd-features") else (False,):
            head = "prototype" if part.kind == "loss" else "linear"
            observations["steps"][part.name, joint], backbone = train_two_steps(part, head, joint)
    observations |= {"inputs": backbone.inputs[0], "random_value": backbone.random_values[0]}
    if distributed.get_world_size() > 1:
        run_command(f"{RESUMABLE_FIT_COMMAND} --out uninterrupted")
        observations["errors"] = [
            capture_error(
                lambda: run_command(f"fit lgdaf {PIXEL_OPTIONS} --seed {distributed.get_rank()} --out rejected")
            ),
            capture_error(lambda: run_command("predict ../pixels ../a.npy ../missing.npy --out partial")),
            capture_error(Batch(torch.ones(1, 1)).select_rank_rows),
        ]
        observations["dtypes"] = dtypes = set()
        with nn.modules.module.register_module_forward_hook(
            lambda layer, _, output: dtypes.add(str(output.dtype)) if isinstance(layer, nn.Conv2d) else None
        ):
            run_command(MIXED_PRECISION_FIT_COMMAND)
        observations["process_group"] = torch.distributed.get_world_size(), torch.distributed.get_backend_config()
    torch.save(observations | {"pid": os.getpid()}, f"observations-{distributed.get_global_rank()}.pt")


def fit_until_killed():
    """Kills rank 1 at its ninth optimiser step, which is the third on the refined labels."""
    update_counter = count(1)
    if distributed.get_global_rank() == 1:
        register_optimizer_step_post_hook(lambda *_: next(update_counter) == 9 and os.kill(os.getpid(), signal.SIGKILL))
    sys.argv[1:] = f"{RESUMABLE_FIT_COMMAND} --precision fp32 --save-every 0 --out interrupted".split()
    main()


if __name__ == "__main__":
    if "resume" in sys.argv:
        sys.argv[1:] = f"{RESUMABLE_FIT_COMMAND} --resume --out resumed".split()
        main()
    record_observations()
    if distributed.get_world_size() > 1:
        fit_until_killed()
