"""What turns features into class scores, and says how like the training photos they are."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def unit(vectors: NDArray[Any]) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return np.asarray(vectors / lengths, np.float32)


def _dot(rows: Floats, others: Floats) -> Floats:
    if len(rows) > 64:
        return rows @ others.T
    # Not a BLAS call, whose threads would fight the engine's for the cores.
    products: Floats = np.einsum("nf,cf->nc", rows, others)
    return products


@dataclass(frozen=True)
class Spread:
    """Where the classes lie among features of unit length, and how photos scatter around them."""

    centres: Floats
    """Of unit length."""
    axes: Floats
    """The directions in which photos of one class differ most."""
    variances: Floats
    """Along each axis, and last, along any other direction."""


@dataclass(frozen=True)
class Whitening:
    """Damps those directions: pose, light and background."""

    mean: Floats
    gains: Floats


@dataclass(frozen=True)
class Classifier:
    weight: Floats
    bias: Floats
    spread: Spread | None = None
    whitening: Whitening | None = None

    def inputs(self, features: Floats) -> Floats:
        """What `weight` multiplies."""
        return unit(self._damped(features - self.whitening.mean)) if self.whitening else features

    def logits(self, features: Floats) -> Floats:
        return _dot(self.inputs(features), self.weight) + self.bias

    def familiarity(self, features: Floats) -> Floats:
        """The cosine to the nearest class centre, or 1 if the centres are not known."""
        if not self.spread:
            return np.ones(len(features), np.float32)
        nearest: Floats = _dot(unit(features), self.spread.centres).max(axis=1)
        return nearest

    def direction(self, position: int) -> Floats:
        """The change in features that most favours one class over the others."""
        row: Floats = self._damped(self.weight[[position]] - self.weight.mean(axis=0))[0]
        return row

    def _damped(self, rows: Floats) -> Floats:
        if not (self.spread and self.whitening):
            return rows
        axes = self.spread.axes
        return rows + _dot(_dot(rows, axes) * (self.whitening.gains - 1), axes.T)

    def tensors(self, name: str) -> dict[str, NDArray[Any]]:
        """The large ones are rounded, which keeps a head small enough to ship in a wheel."""
        tensors: dict[str, NDArray[Any]] = {"weight": self.weight, "bias": self.bias}
        tensors |= vars(self.spread) if self.spread else {}
        tensors |= vars(self.whitening) if self.whitening else {}
        for key in {"centres", "axes", *(["weight"] if self.whitening else [])} & tensors.keys():
            steps = np.abs(tensors[key]).max(axis=1, keepdims=True).clip(1e-12) / 127
            tensors[key] = np.round(tensors[key] / steps).astype(np.int8)
            tensors[f"{key}_step"] = steps
        return {f"{name}.{key}": tensor for key, tensor in tensors.items()}

    def rounded(self) -> "Classifier":
        """As it will be once it has been stored."""
        return self.of(self.tensors(""), "")

    @classmethod
    def of(cls, tensors: Mapping[str, NDArray[Any]], name: str) -> "Classifier":
        def part(kind: Any, *keys: str) -> list[Floats]:
            keys = keys or tuple(field.name for field in fields(kind))
            steps = [tensors.get(f"{name}.{key}_step", np.float32(1)) for key in keys]
            return [tensors[f"{name}.{key}"] * step for key, step in zip(keys, steps, strict=True)]

        spread = whitening = None
        if f"{name}.centres" in tensors:
            spread = Spread(*part(Spread))
        if f"{name}.gains" in tensors:
            whitening = Whitening(*part(Whitening))
        weight, bias = part(cls, "weight", "bias")
        return cls(weight, bias, spread, whitening)
