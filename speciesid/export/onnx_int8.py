"""An exported graph in 8 bits: its linear layers if they hold most weights, or its convolutions."""

import math
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

import onnx
import openvino as ov
from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static

from speciesid.engines.int8 import quantize_linear_layers
from speciesid.export.onnx import INPUT, quietly, read_for_openvino
from speciesid.media.decode import Pixels

# The first layers have few channels, each with a range of its own, and lose the most.
_LEAST_CHANNELS = 24


class Quantizer:
    def __init__(self, source: Path) -> None:
        self._source = source
        graph = onnx.load(source).graph
        shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
        weights = {"Conv": 0, "MatMul": 0}
        self._convolutions = []
        for node in graph.node:
            if node.op_type in weights and (shape := shapes.get(node.input[1])):
                weights[node.op_type] += math.prod(shape)
                if node.op_type == "Conv" and min(shape[:2]) >= _LEAST_CHANNELS:
                    self._convolutions.append(node.name)
        # Linear layers find their ranges as they run. Fixed ones would not suit a transformer.
        self.needs_photos = bool(self._convolutions) and weights["Conv"] > weights["MatMul"]

    def write_onnx(self, target: Path, photos: Sequence[Pixels]) -> None:
        # Seven-bit weights keep x86 without VNNI from overflowing.
        shared = {"per_channel": True, "reduce_range": True}
        with quietly():
            if not self.needs_photos:
                quantize_dynamic(self._source, target, ["MatMul"], **shared)
                return
            feeds = ({INPUT: photo[None]} for photo in photos)
            quantize_static(
                self._source,
                target,
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                op_types_to_quantize=["Conv"],
                nodes_to_quantize=self._convolutions,
                activation_type=QuantType.QUInt8,
                extra_options={
                    "CalibMovingAverage": True,
                    "OpTypesToExcludeOutputQuantization": ["Conv"],
                    "QuantizeBias": False,
                },
                **shared,
            )

    def for_openvino(self, written: Path) -> ov.Model:
        """`written` is from `write_onnx`."""
        if self.needs_photos:
            return read_for_openvino(written)
        quantize_linear_layers(graph := read_for_openvino(self._source))
        return graph
