"""Converting a module to an ONNX graph, and finding the part that prevents it."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from io import StringIO
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from zoo.core.errors import ZooError
from zoo.core.interfaces import Features
from zoo.core.nn.network import Network
from zoo.core.recipe import Recipe
from zoo.export.operators import replace_operators

OPSET_VERSION = 20


def trace_module(
    module: nn.Module,
    example: Tensor,
    dynamic_axes: Sequence[int],
    names: Sequence[str],
    parts: Mapping[str, nn.Module],
) -> onnx.ModelProto:
    """Returns the graph of `module` for inputs that differ from `example` only in the sizes of `dynamic_axes`.

    `names` is the name of the input, followed by those of the outputs. If the conversion fails, the `ZooError` names
    the first of `parts` (description → submodule) that cannot be converted alone.
    """
    part_inputs = _record_inputs(lambda: module(example), parts)
    try:
        return _convert_module(module, example, dynamic_axes, names)
    except torch.onnx.OnnxExporterError as error:
        for description, part_input in part_inputs.items():
            try:
                _convert_module(parts[description], part_input, [0], ["input"])
            except torch.onnx.OnnxExporterError as part_error:
                raise make_export_error(description, _summarise_error(part_error)) from part_error
        raise make_export_error("network", _summarise_error(error)) from error


def make_export_error(part_description: str, reason: str) -> ZooError:
    return ZooError(
        f"The {part_description} cannot be exported to ONNX: {reason}. Fit a recipe without it, or use `zoo predict`."
    )


def list_network_parts(network: Network, recipe: Recipe) -> dict[str, nn.Module]:
    """Returns the parts of `network` by description, such as "head 'linear'"."""
    parts: dict[str, nn.Module] = {f"mapping {recipe.mapping.name!r}": network.mapping} if recipe.mapping else {}
    if network.backbone:
        parts[f"backbone {recipe.backbone.name!r}"] = network.backbone
    for configs, stage in zip(recipe.blocks, network.blocks, strict=True):
        for config, block in zip(configs, stage.get_submodule("blocks").children(), strict=True):
            parts[f"block {config.name!r}"] = block
    return parts | {f"head {recipe.head.name!r}": network.head}


class _TracedModule(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Any:
        with replace_operators():
            output = self.module(x)
        return (output.map, output.pooled) if isinstance(output, Features) else output


def _convert_module(
    module: nn.Module, example: Tensor, dynamic_axes: Sequence[int], names: Sequence[str]
) -> onnx.ModelProto:
    # `torch.onnx.export` alone would retry with other tracers, and silently fix a size that is not dynamic.
    shapes = [dict.fromkeys(dynamic_axes, torch.export.Dim.DYNAMIC)]
    with _silence_exporter():
        try:
            program = torch.export.export(_TracedModule(module).eval(), (example,), dynamic_shapes=shapes)
        except Exception as error:  # Tracing runs third-party code, which may raise any exception.
            raise torch.onnx.OnnxExporterError from error
        onnx_program = torch.onnx.export(
            program, input_names=names[:1], output_names=names[1:], opset_version=OPSET_VERSION, verbose=False
        )
    assert onnx_program is not None
    graph: onnx.ModelProto = onnx_program.model_proto
    return graph


def _record_inputs(run: Callable[[], object], parts: Mapping[str, nn.Module]) -> dict[str, Tensor]:
    """Calls `run`, and returns the input of each of `parts` that it calls."""
    inputs: dict[nn.Module, Tensor] = {}
    with ExitStack() as hooks:
        for part in parts.values():
            hooks.enter_context(part.register_forward_pre_hook(lambda module, args: inputs.update({module: args[0]})))
        run()
    return {description: inputs[part] for description, part in parts.items() if part in inputs}


def _summarise_error(error: BaseException) -> str:
    """Returns the first sentence of the innermost cause of `error`."""
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")[:160]


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """The exporter prints warnings about its own internals, and the entire partial graph on failure."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(previous_level)
