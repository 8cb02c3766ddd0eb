"""Rewrites an OpenVINO graph's linear layers to multiply in 8 bits.

Each token is scaled by its own largest value as the network runs. That needs no calibration
photos, and no photo can fall outside a stored range.
"""

from typing import Any

import numpy as np
import openvino as ov
from openvino import opset13 as ops
from openvino.passes import ConstantFolding, Manager

# Without VNNI, x86 adds pairs of 8-bit products in 16 bits. 2 x 255 x 64 is the most that fits.
_WEIGHT_LIMIT = 64
_INPUT_LIMIT = 127
_ZERO = 128


def quantize_linear_layers(graph: ov.Model) -> None:
    passes = Manager()
    passes.register_pass(ConstantFolding())
    passes.run_passes(graph)
    for node in graph.get_ordered_ops():
        if node.get_type_name() != "MatMul" or node.get_transpose_a():
            continue
        weights = node.input_value(1).get_node()
        if weights.get_type_name() != "Constant" or weights.get_data().squeeze().ndim != 2:
            continue
        matrix = weights.get_data().squeeze().astype(np.float32)
        product = _product(node.input_value(0), matrix if node.get_transpose_b() else matrix.T)
        node.output(0).replace(product.output(0))
    graph.validate_nodes_and_infer_types()


def _product(tokens: ov.Output, matrix: Any) -> ov.Node:
    """`tokens @ matrix.T`, as a 1 x 1 convolution: on AVX2 only that has a fast 8-bit kernel."""
    *leading, width = tokens.get_shape()
    step = np.abs(matrix).max(axis=1, keepdims=True).clip(1e-12) / _WEIGHT_LIMIT
    whole = np.round(matrix / step).astype(np.int8)
    step /= _INPUT_LIMIT

    low, high = ops.reduce_min(tokens, [-1], True), ops.reduce_max(tokens, [-1], True)
    scale = ops.maximum(ops.maximum(high, ops.negative(low)), _floats(1e-6))
    shifted = ops.add(
        ops.multiply(tokens, ops.divide(_floats(_INPUT_LIMIT), scale)), _floats(_ZERO)
    )
    levels = ops.fake_quantize(shifted, _floats(0), _floats(255), _floats(0), _floats(255), 256)
    row = ops.transpose(ops.reshape(levels, [1, 1, -1, width], False), [0, 3, 1, 2])

    kernel = ops.convert(ops.constant(whole[:, :, None, None].copy()), np.float32)
    kernel = ops.multiply(kernel, _floats(step[:, :, None, None]))
    offset = -_ZERO * step[:, 0] * whole.sum(axis=1)
    row = ops.convolution(row, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    row = ops.add(row, _floats(offset.reshape(1, -1, 1, 1)))
    product = ops.reshape(ops.transpose(row, [0, 2, 3, 1]), [*leading, len(matrix)], False)
    return ops.multiply(product, scale)


def _floats(values: Any) -> ov.Node:
    return ops.constant(np.asarray(values, np.float32))
