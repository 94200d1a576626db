"""A plugin with one part of every kind. Each part adds its kind to `executed_kinds` when it runs."""

from dataclasses import dataclass

import numpy as np
import torch
from samples import make_scene
from torch import nn

import zoo
from zoo.core.images.interfaces import Calibrator
from zoo.core.pixels.corrector import Corrector
from zoo.core.pixels.interfaces import ClassifierOutput, FeatureClassifier, Refiner, Transform
from zoo.core.raster.correction import BandCorrection
from zoo.registry.spec import KINDS

executed_kinds = set()
weights = None


@zoo.hookimpl
def zoo_parts():
    return [zoo.Part(kind, "custom/custom" if kind == "weights" else "custom", f"{__name__}:{kind}") for kind in KINDS]


class AffineTransform(Transform):
    def __init__(self, channels: int):
        super().__init__()
        self.width = self.reduced_width = channels

    def reduce(self, spectra):
        executed_kinds.add("features")
        return 4 * (spectra - 1.5)


class PointwiseBackbone(zoo.Backbone):
    def __init__(self, channels: int, norm=nn.BatchNorm2d):
        super().__init__()
        self.width, self.layers = 8, nn.Sequential(nn.Conv2d(channels, 8, 1), norm(8))

    def forward(self, x):
        executed_kinds.add("backbone")
        x = self.layers(x)
        return zoo.Features(x, x.mean((2, 3)))


class TanhBlock(zoo.Block):
    def __init__(self, channels: int):
        super().__init__()
        self.width = channels

    def forward(self, x):
        executed_kinds.add("block")
        return x.tanh()


class RecordingBatchNorm(nn.BatchNorm2d):
    def __init__(self, channels: int):
        super().__init__(channels)

    def forward(self, x):
        executed_kinds.add("norm")
        return super().forward(x)


class LinearHead(nn.Linear):
    def __init__(self, features: int, classes: int):
        super().__init__(features, classes, bias=False)

    def forward(self, x):
        executed_kinds.add("head")
        return super().forward(x)


class HingeLoss(zoo.Loss):
    def forward(self, outputs):
        executed_kinds.add("loss")
        return nn.functional.multi_margin_loss(outputs.logits, outputs.known_labels)


class MeanDistanceAlignment(zoo.Alignment):
    default_weight = 0.01

    def forward(self, source, target, progress):
        executed_kinds.add("alignment")
        return (source.features.mean(0) - target.features.mean(0)).square().sum()


@dataclass
class ReplacementSampler:
    batch: int

    def __call__(self, labels, generator):
        while True:
            executed_kinds.add("sampler")
            yield zoo.Draw(torch.randint(len(labels), (self.batch,), generator=generator))


class SharpeningRefiner(Refiner):
    reduced_width = 1

    def reduce(self, spectra):
        return spectra[..., :1]

    def forward(self, probabilities, guide, anchors):
        executed_kinds.add("refiner")
        return probabilities**2 / (probabilities**2).sum(2, keepdims=True)


class NearestMeanClassifier(FeatureClassifier):
    def __init__(self, features: int, classes: int):
        super().__init__()
        self.register_buffer("means", torch.full((classes, features), 1e3))

    def fit(self, sample):
        for class_index in set(sample.classes):
            self.means[class_index] = torch.from_numpy(sample.features[sample.classes == class_index].mean(0))

    def forward(self, features):
        executed_kinds.add("classifier")
        return ClassifierOutput(torch.cdist(features, self.means).neg().softmax(1), torch.ones(len(features)))


class MeanCorrector(Corrector):
    def __init__(self, channels: int):
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))

    def fit(self, neighbourhoods):
        executed_kinds.add("corrector")
        if len(neighbourhoods):
            self.mean.copy_(torch.from_numpy(neighbourhoods.mean((0, 1))))

    def estimate(self, neighbourhoods):
        if not len(neighbourhoods):
            return None
        return BandCorrection(np.ones_like(self.mean.numpy()), self.mean.numpy() - neighbourhoods.mean((0, 1)))


class LeastConfidenceStrategy:
    def __call__(self, candidates, count):
        executed_kinds.add("strategy")
        return candidates.confidence.argsort(kind="stable")[:count]


class MarginCalibrator(Calibrator):
    def fit(self, sample):
        pass

    def forward(self, features, probabilities):
        return -probabilities.topk(2).values.diff()[:, 0]


def load_dataset() -> zoo.Scene:
    executed_kinds.add("dataset")
    return zoo.Scene(*make_scene(), name="Fields")


features, backbone, block, norm, head = AffineTransform, PointwiseBackbone, TanhBlock, RecordingBatchNorm, LinearHead
loss, alignment, sampler, refiner, strategy = (
    HingeLoss,
    MeanDistanceAlignment,
    ReplacementSampler,
    SharpeningRefiner,
    LeastConfidenceStrategy,
)
corrector, classifier, calibrator, dataset = MeanCorrector, NearestMeanClassifier, MarginCalibrator, load_dataset
method = zoo.Method(
    "pixels",
    {
        "fast": {
            **dict.fromkeys(("features", "backbone", "blocks", "norm", "head", "sampler", "refiner"), "custom"),
            "corrector": "custom",
            "feature_classifier": "custom",
            "window": 1,
            "objective": {"target": {"part": "custom", "on": "target"}, "alignment": {"part": "custom", "on": "both"}},
            "training": {"steps": 30, "batch": 16, "lr": 0.05},
        }
    },
)
