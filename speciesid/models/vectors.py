"""The arithmetic that heads share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Labels = NDArray[np.intp]

ROW_LENGTH = 16
"""Of the rows of a head that is fitted to photos."""


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    result: Floats = powers / powers.sum(axis=-1, keepdims=True)
    return result


def unit(vectors: NDArray[Any]) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return np.asarray(vectors / lengths, np.float32)


def dot(rows: Floats, others: Floats) -> Floats:
    if len(rows) > 64:
        return rows @ others.T
    # Not a BLAS call, whose threads would fight the engine's for the cores.
    products: Floats = np.einsum("nf,cf->nc", rows, others)
    return products


def class_means(rows: Floats, labels: Labels) -> Floats:
    return np.stack([rows[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
