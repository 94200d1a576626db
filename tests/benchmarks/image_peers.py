"""Times `zoo fit liegroup`, a bare ResNet-50 pass and skada's deep CORAL side by side, with their accuracy.

The task is UC Merced → AID, with 40 images per class in each. Requires `pip install skada skorch`.
"""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import skada_peer
import timm
import torch
from image_speed import measure_resnet_throughput
from measuring import FIRST_SEED, create_parser, measure_command, measure_seconds
from PIL import Image

from zoo.core.interfaces import Preprocessing
from zoo.images.preprocessing import normalise_images, resize_image

COUNT_PER_CLASS = 40
PEER_TRAINING = {"batch_size": 16, "optimizer": torch.optim.SGD, "optimizer__momentum": 0.9, "lr": 3e-3}


def copy_images(paths, directory):
    for path in paths:
        (directory / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, directory / path.parent.name)
    return directory


def run_ours(source_paths, target_paths, directory):
    """Returns the seconds of the whole command with an empty and with a full feature cache, and the accuracy."""
    os.environ["ZOO_CACHE"] = str(directory / "cache")
    source, target = copy_images(source_paths, directory / "source"), copy_images(target_paths, directory / "target")
    arguments = "fit", "liegroup", "--source", source, "--target", target, "--seed", FIRST_SEED, "--out"
    cold_usage, warm_usage = (measure_command(*arguments, directory / name) for name in ("cold", "warm"))
    accuracy = json.loads((directory / "cold" / "config.json").read_text())["run"]["result"]["oa"]
    return cold_usage.seconds, warm_usage.seconds, accuracy


def load_images(paths, size):
    squares = torch.stack([resize_image(Image.open(path).convert("RGB"), size, "bilinear") for path in paths])
    return normalise_images(squares / 255, Preprocessing()).numpy()


def create_peer(model_name, pretrained, epoch_count):
    torch.manual_seed(FIRST_SEED)
    backbone = timm.create_model(model_name, pretrained=pretrained, num_classes=0)
    network = skada_peer.PeerNetwork(backbone, backbone.num_features)
    return skada_peer.create_deep_coral(network, 1, max_epochs=epoch_count, **PEER_TRAINING)


def run_peer(source, target, size=112, epoch_count=3):
    """Fine-tunes ResNet-18. Returns the seconds from files to labels, without imports, and the accuracy."""
    peer, start_time = create_peer("resnet18.tv_in1k", True, epoch_count), time.perf_counter()
    target_images = load_images(target[0], size)
    X, y, sample_domain = skada_peer.stack_domains(load_images(source[0], size), source[1], target_images)
    labels = skada_peer.label_target(peer, X, y, sample_domain)
    return time.perf_counter() - start_time, 100 * np.mean(labels == target[1])


def measure_peer_training_rate(source, target, count=16):
    """Returns the images per second of one step of deep CORAL on ResNet-50 at 224 px, its usual backbone."""
    source_images, target_images = (load_images(paths[:count], 224) for paths, _ in (source, target))
    X, y, sample_domain = skada_peer.stack_domains(source_images, source[1][:count], target_images)
    peer = create_peer("resnet50", False, 1)
    return len(X) / measure_seconds(lambda: peer.fit(X, y, sample_domain=sample_domain))


def main():
    create_parser(__doc__).parse_args()
    source, target = (skada_peer.list_images(name, COUNT_PER_CLASS, FIRST_SEED) for name in ("ucm", "aid"))
    image_count, resnet_rate = len(source[0]) + len(target[0]), measure_resnet_throughput()

    def print_row(name, rate, accuracy=None):
        accuracy_cell = "" if accuracy is None else f"{accuracy:.1f}"
        print(f"| {name} | {rate:.1f} | {rate / resnet_rate:.2f} | {accuracy_cell} |", flush=True)

    print(f"| {image_count} images | Images/s | Ratio | OA |\n|---|--:|--:|--:|")
    print_row("ResNet-50 at 224 px, without decoding or training", resnet_rate)
    with tempfile.TemporaryDirectory() as directory:
        cold_seconds, warm_seconds, accuracy = run_ours(source[0], target[0], Path(directory))
    print_row("`zoo fit liegroup`, empty cache", image_count / cold_seconds, accuracy)
    print_row("Its reading and backbone alone", image_count / (cold_seconds - warm_seconds))
    seconds, accuracy = run_peer(source, target)
    print_row("skada deep CORAL, ResNet-18 at 112 px, 3 epochs", image_count / seconds, accuracy)
    print_row("skada deep CORAL, ResNet-50 at 224 px, each epoch", measure_peer_training_rate(source, target))


if __name__ == "__main__":
    main()
