"""Rendering of the report templates, with their embedded images and loss curves."""

import hashlib
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from zoo.core.legend import Legend
from zoo.core.notebook import encode_data_uri
from zoo.core.recipe import Recipe
from zoo.core.training.state import LossHistory

MAX_CURVE_POINTS = 100


@dataclass(frozen=True)
class ReportMetadata:
    """The fields that the reports of both tasks contain."""

    method: str
    recipe_name: str
    recipe: Recipe
    target: str
    sources: Sequence[str]
    protocol: str
    credits: Sequence[str]
    notes: Sequence[str]
    history: LossHistory


class LossCurve(NamedTuple):
    name: str
    points: str
    """The `points` attribute of an SVG polyline in a 100 × 100 box."""
    minimum: float
    maximum: float
    step_count: int


class InlineScript(NamedTuple):
    text: str
    digest: str
    """The base64 SHA-256 by which the page's content security policy allows this script, and no other."""


def load_script(file_name: str) -> InlineScript:
    text = files("zoo.report").joinpath(file_name).read_text(encoding="utf-8")
    return InlineScript(text, b64encode(hashlib.sha256(text.encode()).digest()).decode())


def render_report(template_name: str, metadata: ReportMetadata, legend: Legend, **context: Any) -> str:
    """Returns the HTML of a template. Its variables are the fields of `metadata`, the legend and `context`."""
    template = create_template_environment("zoo.report").get_template(template_name)
    curves = _create_loss_curves(metadata.history)
    html = template.render(vars(metadata), legend=legend, colours=legend.hex_colours, curves=curves, **context)
    return escape_surrogates(html)


def create_template_environment(*packages: str, **options: Any) -> Environment:
    """Returns a Jinja environment for the templates in `packages`. It escapes HTML unless `options` disables that."""
    default_options: dict[str, Any] = {"autoescape": True, "trim_blocks": True, "lstrip_blocks": True}
    loader = ChoiceLoader([PackageLoader(package, ".") for package in packages])
    environment = Environment(loader=loader, undefined=StrictUndefined, **default_options | options)
    environment.filters["data_uri"] = encode_data_uri
    return environment


def escape_surrogates(text: str) -> str:
    """Returns `text` with lone surrogates backslash-escaped. They come from file names that are not valid Unicode."""
    return text.encode(errors="backslashreplace").decode()


def _create_loss_curves(history: LossHistory) -> list[LossCurve]:
    """Returns one curve per term, averaged over consecutive steps to at most `MAX_CURVE_POINTS` points."""
    curves = []
    for name, records in history.items():
        chunks = np.array_split(np.array(records), min(MAX_CURVE_POINTS, len(records)))
        steps, losses = np.array([chunk.mean(0) for chunk in chunks]).T
        step_count = records[-1][0] + 1
        y_coordinates = 100 - 100 * (losses - losses.min()) / (np.ptp(losses) or 1)
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(100 * steps / step_count, y_coordinates, strict=True))
        curves.append(LossCurve(name, points, losses.min(), losses.max(), step_count))
    return curves
