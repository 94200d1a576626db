"""Recording the model, input and options behind each prediction file, so that results of two runs never mix."""

import hashlib
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from zoo.cards.checkpoint import serialise_state
from zoo.core.config import Config
from zoo.core.errors import ZooError
from zoo.core.io.atomic import replace_file
from zoo.core.io.digest import hash_file
from zoo.core.io.sidecars import get_provenance_path
from zoo.models.base import Model

type OutputKind = Literal["prediction", "confidence", "probabilities"]


class Provenance(Config):
    """Everything that determines a prediction. The model, inputs, mask and colours are SHA-256 digests."""

    model: str
    input: tuple[str, ...] = ()
    mask: str | None = None
    bands: tuple[str, ...] | None = None
    nodata: str | None = None
    """A string, because NaN is unequal to itself and is not valid JSON."""
    axes: str | None = None
    precision: str | None = None
    threshold: float = 0
    min_pixels: int = 1
    colours: str | None = None
    mosaic: bool = False
    chip_size: int | None = None
    chip_stride: int | None = None
    kind: OutputKind | None = None
    """Set only for probabilities, to tell them from a confidence with the same provenance."""

    def restrict_to(self, kind: OutputKind) -> Self:
        """Returns this provenance with defaults for the options that a file of `kind` does not depend on."""
        if kind == "prediction":
            return self
        if kind == "probabilities":
            return self.model_copy(update={"threshold": 0, "min_pixels": 1, "colours": None, "kind": kind})
        # Sieving changes the confidence of the pixels that it reassigns, which depend on the threshold.
        return self.model_copy(update={"threshold": self.threshold if self.min_pixels > 1 else 0, "colours": None})


class OutputRecord(Config):
    """The content of an output's provenance file."""

    provenance: Provenance
    sha256: str
    confidence_paths: tuple[str, ...] = ()
    """The confidence files of a map, relative to its directory."""
    probabilities_paths: tuple[str, ...] = ()
    run_path: str | None = None
    """The directory of the model, relative to that of the output. It holds the pixels that the model trained on."""

    @classmethod
    def read(cls, output_path: Path) -> Self | None:
        """Returns the record of `output_path`, or None if it has none or was modified after it was written."""
        try:
            record = cls.model_validate_json(get_provenance_path(output_path).read_bytes())
            return record if record.sha256 == hash_file(output_path) else None
        except (FileNotFoundError, ValidationError):
            return None

    def write(self, output_path: Path) -> None:
        replace_file(get_provenance_path(output_path), self.model_dump_json(indent=2).encode())


def hash_model(model: Model) -> str:
    config = model.config.model_dump_json(exclude={"run", "weights_sha256"})
    return hashlib.sha256(config.encode() + serialise_state(model.state_dict())).hexdigest()


def check_provenance(output_path: Path, expected: Provenance) -> None:
    """Raises unless the existing `output_path` was made as `expected` describes."""
    if record := OutputRecord.read(output_path):
        if not (differences := [name for name, value in expected if value != getattr(record.provenance, name)]):
            return
        cause = f"was made with different values of: {', '.join(differences)}"
    else:
        cause = "has no provenance record that matches it, so it may be another model's result"
    raise ZooError(
        f"{output_path} already exists and {cause}. Nothing was written. "
        "Choose another output directory, or replace the results with --overwrite (overwrite=True)."
    )
