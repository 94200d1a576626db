"""`zoo.export_model`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import onnx
import torch

from zoo.api.factory import load
from zoo.core import distributed, limits
from zoo.core.errors import ZooError
from zoo.core.io.atomic import check_output_file, stage_file
from zoo.export.graph import ExportedGraph, verify_graph
from zoo.export.images import create_image_graph
from zoo.export.pixels import create_pixel_graph
from zoo.images.model import ImageModel
from zoo.models.base import Model
from zoo.pixels.model import PixelModel

ONNX_SUFFIXES = (".onnx",)
MAX_WEIGHT_BYTES = 2_000_000_000
"""An ONNX file is one Protocol Buffers message, which is limited to 2 GiB."""


def export_model(model: Model | str | PathLike[str], path: str | PathLike[str], *, overwrite: bool = False) -> Path:
    """Writes `model` to `path` as one ONNX file, with its preprocessing, classes and confidence. Returns the path.

    `model` is a fitted model, or any location that `zoo.load` takes. The file is written only if ONNX Runtime
    reproduces the model's outputs on a test input. If a part cannot be exported, the `ZooError` names it.
    """
    return distributed.run_on_rank_zero(lambda: _write_model(model, path, overwrite))


def _write_model(model: Model | str | PathLike[str], path: str | PathLike[str], overwrite: bool) -> Path:
    output_path = check_output_file(path, overwrite, ONNX_SUFFIXES)
    model = model if isinstance(model, Model) else load(model, device="cpu")
    if not model.fitted:
        raise ZooError("This model has no trained weights to export. Call fit() first.")
    weight_bytes = sum(tensor.nbytes for tensor in model.state_dict().values())
    limits.check_limit(weight_bytes, MAX_WEIGHT_BYTES, "Bytes of weights in an ONNX file", "Use a smaller backbone.")
    with _evaluate_on_cpu(model):
        graph = _create_graph(model)
    config = model.config
    metadata = {"method": config.method, "class_names": config.legend.names, "class_ids": config.legend.ids}
    metadata |= graph.metadata
    onnx.helper.set_model_props(graph.proto, {key: json.dumps(value) for key, value in metadata.items()})
    _remove_debug_information(graph.proto.graph)
    content = graph.proto.SerializeToString()
    verify_graph(content, graph.test_input, graph.expected_outputs)
    with stage_file(output_path, overwrite, ONNX_SUFFIXES) as staged_path:
        staged_path.write_bytes(content)
    return output_path


def _create_graph(model: Model) -> ExportedGraph:
    if isinstance(model, ImageModel):
        return create_image_graph(model)
    assert isinstance(model, PixelModel)
    return create_pixel_graph(model)


@contextmanager
def _evaluate_on_cpu(model: Model) -> Iterator[None]:
    """Moves `model` to the CPU in evaluation mode, without gradients, and restores it on exit."""
    device, is_training = model.runtime.device, model.training
    try:
        with torch.no_grad():
            model.cpu().eval()
            yield
    finally:
        model.to(device).train(is_training)


def _remove_debug_information(graph: onnx.GraphProto) -> None:
    """Removes the exporter's annotations, whose stack traces contain local paths, and unused initialisers."""
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        item.ClearField("metadata_props")
    graph.ClearField("value_info")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _remove_debug_information(attribute.g)
