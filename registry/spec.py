"""The plugin hook and the part descriptions that it returns. A part is imported only when it is used."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pluggy

KINDS = (
    "method",
    "dataset",
    "weights",
    "corrector",
    "features",
    "backbone",
    "block",
    "norm",
    "head",
    "classifier",
    "loss",
    "alignment",
    "sampler",
    "refiner",
    "calibrator",
    "strategy",
)

hookimpl = pluggy.HookimplMarker("zoo")
hookspec = pluggy.HookspecMarker("zoo")


@dataclass(frozen=True)
class Part:
    """A named reference to a part. `target` is "package.module:attribute".

    A `name` that ends in "/*" registers a family: the text after the slash is passed to the constructor as `variant`.
    """

    kind: str
    name: str
    target: str
    summary: str = ""
    package: str = ""
    """The distribution that provides the part. The registry sets this field."""


@dataclass(frozen=True)
class Method:
    """The target of a `method` part: recipes by name, as plain data. "fast" is the default."""

    task: Literal["pixels", "images"]
    recipes: Mapping[str, Mapping[str, Any]]
    reference: str = ""
    """The publication that the method implements."""


@dataclass(frozen=True)
class Weights:
    """The target of a `weights` part, which is named "method/dataset"."""

    location: str | Path
    """A checkpoint directory, or "hf-hub:owner/name@revision"."""
    sha256: str
    """The SHA-256 of the checkpoint's model.safetensors."""


class HookSpecifications:
    @hookspec
    def zoo_parts(self) -> list[Part]:
        """Returns the parts that this plugin provides."""
        raise NotImplementedError
