"""A ResNet-12 in static, per-channel int8, on ONNX Runtime.

Activation ranges are measured once on base classes and stored with the weights, so an image's
features never depend on the other images.
"""

import logging
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from glff_timm.encoding.inference import fold_batch_norm
from glff_timm.encoding.onnx_graph import to_onnx
from glff_timm.errors import GlffError
from glff_timm.storage import tensors_digest

_OPERATORS = {nn.Conv2d: "Conv", nn.LeakyReLU: "LeakyRelu", nn.MaxPool2d: "MaxPool"}
# Clipping the rarest values leaves more levels for the rest.
_CLIPPED = 1e-5


def _span(values: Tensor) -> list[float]:
    low, high = np.quantile(values.numpy(), [_CLIPPED, 1 - _CLIPPED])
    return [round(min(float(low), 0.0), 4), round(max(float(high), 1e-3), 4)]


@torch.no_grad()
def measure_ranges(backbone: nn.Module, views: Tensor) -> dict[str, Any]:
    """For each kind of ONNX operator, the range of its outputs in the order in which they run."""
    folded = fold_batch_norm(backbone, views[:1])
    ranges: dict[str, list[list[float]]] = defaultdict(list, input=[_span(views)])
    for module in folded.modules():
        if type(module) in _OPERATORS:
            module.register_forward_hook(
                lambda ran, _, output: ranges[_OPERATORS[type(ran)]].append(_span(output))
            )
    folded(views)
    return {"backbone_sha256": tensors_digest(backbone.state_dict()), "ranges": dict(ranges)}


def _overrides(graph: Any, ranges: dict[str, list[list[float]]]) -> dict[str, Any]:
    # A sum feeds only its max-pool, so it needs no wider a range.
    spans = {"views": ranges["input"][0]}
    for operator, measured in (ranges | {"Add": ranges["MaxPool"]}).items():
        if operator != "input":
            outputs = [node.output[0] for node in graph.node if node.op_type == operator]
            spans |= dict(zip(outputs, measured, strict=True))
    return {
        name: [{"rmin": np.float32(low), "rmax": np.float32(high)}]
        for name, (low, high) in spans.items()
    }


class _OneBatch:
    """The quantizer insists on calibration data, though every range is overridden."""

    def __init__(self, probe: Tensor) -> None:
        self._batches = [{"views": probe.numpy()}]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self._batches.pop() if self._batches else None


class Int8Backbone:
    """Maps fp32 views to fp32 features. `stored` comes from `measure_ranges`."""

    def __init__(self, backbone: nn.Module, stored: dict[str, Any] | None, probe: Tensor) -> None:
        if not stored or stored["backbone_sha256"] != tensors_digest(backbone.state_dict()):
            raise GlffError(
                "int8 needs activation ranges measured on base classes, and these weights have "
                'none. Use a glff_resnet12 tag or a trained folder, or precision "auto".'
            )
        graph = to_onnx(fold_batch_norm(backbone, probe), probe, "views", ["features"])
        import onnxruntime
        from onnxruntime import quantization

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Without VNNI, x86 sums pairs of products in 16 bits, which 8-bit weights would overflow.
        narrow = torch.cpu._is_avx2_supported() and not torch.cpu._is_vnni_supported()
        with tempfile.TemporaryDirectory() as folder:
            file, level = Path(folder, "int8.onnx"), logging.root.manager.disable
            logging.disable(logging.WARNING)
            try:
                quantization.quantize_static(
                    graph,
                    file,
                    _OneBatch(probe),
                    op_types_to_quantize=[*_OPERATORS.values(), "Add"],
                    per_channel=True,
                    reduce_range=narrow,
                    activation_type=quantization.QuantType.QUInt8,
                    extra_options={
                        "TensorQuantOverrides": _overrides(graph.graph, stored["ranges"])
                    },
                )
            finally:
                logging.disable(level)
            self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])

    def __call__(self, views: Tensor) -> Tensor:
        return torch.from_numpy(self._session.run(None, {"views": views.contiguous().numpy()})[0])
