"""A module as an ONNX graph."""

import logging
import warnings
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from glff_timm.errors import GlffError


def to_onnx(module: nn.Module, example: Tensor, input_name: str, outputs: list[str]) -> Any:
    """The `onnx.ModelProto` of a module with one input, for any batch size."""
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise GlffError(
            'ONNX and int8 need an extra. On Python 3.14, run in your clone: pip install ".[onnx]"'
        )
    # The exporter reports on its own internals, which users cannot act on.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            (torch.cat([example, example]),),
            input_names=[input_name],
            output_names=outputs,
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    assert program
    graph = program.model_proto
    for node in graph.graph.node:
        # These hold stack traces, with the paths of the machine that exported.
        del node.metadata_props[:]
    return graph
