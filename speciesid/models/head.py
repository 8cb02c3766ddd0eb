"""The head: what turns features into class scores and an out-of-distribution score."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciesid.models.name_parts import VOUCHING, Exemplars, Restraint, Screen
from speciesid.models.vectors import ROW_LENGTH, Floats, Labels, class_means, dot, unit

_MOST_AXES = 128
# From 0 to 1, where 1 means no whitening.
_SHRINKAGE = 0.4
# How firmly a row is held to its class's mean. A row that roams fits the training photos' style.
_ANCHOR = 0.2
_STEPS = 15
_STAND_INS, _LEAST_STAND_INS_A_CLASS = 1000, 5
# The old rows never learnt to avoid the new classes' photos. This evens that out, in logits.
_HEAD_START = 0.5
_MOST_EXACT_ROWS = 1000
# The rows see what tells look-alikes apart, and the centres what is foreign altogether.
_ROW_SHARE = 0.75


@dataclass(frozen=True)
class Covariance:
    """The class centres among features of unit length, and the within-class covariance."""

    centres: Floats
    """Of unit length."""
    axes: Floats
    """The directions in which photos of one class differ most."""
    variances: Floats
    """Along each axis, and last, along any other direction."""

    @classmethod
    def fit(cls, features: Floats, labels: Labels) -> "Covariance":
        from scipy.linalg import eigh

        features = unit(features)
        means = class_means(features, labels)
        within = (features - means[labels]) / np.float32(np.sqrt(max(1, len(labels) - len(means))))
        width = features.shape[1]
        count = max(1, min(_MOST_AXES, width // 2))
        variances, axes = eigh(within.T @ within, subset_by_index=(width - count, width - 1))
        rest = (np.square(within).sum() - variances.sum()) / max(1, width - count)
        return cls(
            unit(means), axes.T.copy(), np.append(variances, rest).clip(0).astype(np.float32)
        )

    def sample(self) -> tuple[Floats, Labels]:
        """Features drawn as the classes' photos were scattered."""
        classes, width = self.centres.shape
        labels = np.repeat(np.arange(classes), max(_LEAST_STAND_INS_A_CLASS, _STAND_INS // classes))
        random, rest = np.random.default_rng(0), self.variances[-1]
        along = np.sqrt((self.variances[:-1] - rest).clip(0))
        noise = random.normal(0, along, (len(labels), len(along))) @ self.axes
        noise += random.normal(0, np.sqrt(rest), noise.shape)
        reach = np.sqrt(max(0.1, 1 - np.square(along).sum() - rest * width))
        return unit(reach * self.centres[labels] + noise), labels


@dataclass(frozen=True)
class Whitening:
    """Damps those directions: pose, light and background."""

    mean: Floats
    gains: Floats


@dataclass(frozen=True)
class Head:
    weight: Floats
    bias: Floats
    covariance: Covariance | None = None
    whitening: Whitening | None = None
    exemplars: Exemplars | None = None
    screen: Screen | None = None
    clarity: Floats | None = None
    """A row and last an offset. They give a factor, which makes a blurred photo count for less."""
    row_share: float = 0
    """Of the out-of-distribution score, how much is the cosine to the likeliest row."""
    restraint: Restraint | None = None

    @classmethod
    def fit(cls, features: Floats, labels: Labels, centring: float = 1) -> "Head":
        """Cosines to one learnt direction a class, after whitening. `labels` run from 0."""
        covariance = Covariance.fit(features, labels)
        mean = np.float32(centring) * class_means(features, labels).mean(axis=0)
        variances, others = covariance.variances, len(mean) - len(covariance.axes)
        typical = (variances[:-1].sum() + variances[-1] * others) / len(mean)
        shrunk = (1 - _SHRINKAGE) * variances / max(typical, 1e-20) + _SHRINKAGE
        whitening = Whitening(mean, np.sqrt(shrunk[-1] / shrunk[:-1]))
        none = np.zeros((0, len(mean)), np.float32)
        blank = cls(none, np.zeros(len(covariance.centres), np.float32), covariance, whitening)
        inputs = blank.inputs(features)
        rows = _fit_rows(
            inputs,
            labels,
            class_means(inputs, labels),
            ROW_LENGTH,
            inputs @ none.T,
            _balanced(labels),
        )
        return replace(blank, weight=rows, row_share=_ROW_SHARE)

    def stand_ins(self, like: Floats) -> tuple[Floats, Labels]:
        """Made-up features of its own classes, as many of each, and as long as `like`."""
        assert self.covariance
        features, labels = self.covariance.sample()
        return features * np.median(np.linalg.norm(like, axis=1)), labels

    def with_classes(self, features: Floats, truth: Labels, bias: Floats) -> "Head":
        """Taught these photos. New classes follow its own, and `bias` is theirs.

        The rows of classes that have no photo here do not change.
        """
        assert self.covariance
        stand_ins, their_truth = self.stand_ins(features)
        (classes, labels), count = np.unique(truth, return_inverse=True), len(self.weight)
        known, fixed = classes[classes < count], np.setdiff1d(np.arange(count), classes)
        inputs = self.inputs(np.vstack([stand_ins, features]))
        theirs, ours = np.vsplit(inputs, [len(stand_ins)])
        start = unit(class_means(ours, labels) - (0 if self.whitening else theirs.mean(axis=0)))
        start[: len(known)] = unit(self.weight[known])
        lengths = np.full((len(classes), 1), np.linalg.norm(self.weight, axis=1).mean(), np.float32)
        lengths[: len(known), 0] = np.linalg.norm(self.weight[known], axis=1)
        order = np.argsort(np.concatenate([fixed, classes]))
        # A class's new photos count for as much as all that it knew before.
        weights = np.concatenate([_balanced(their_truth), _balanced(labels)])
        everyone = order[np.concatenate([their_truth, truth])]
        rows = _fit_rows(inputs, everyone, start, lengths, inputs @ self.weight[fixed].T, weights)
        centres = unit(class_means(unit(features), labels))
        centres[: len(known)] = unit(centres[: len(known)] + self.covariance.centres[known])
        return replace(
            self,
            weight=np.vstack([self.weight[fixed], rows])[order],
            bias=np.append(self.bias, bias + _HEAD_START * bool(self.whitening)).astype(np.float32),
            covariance=replace(
                self.covariance, centres=np.vstack([self.covariance.centres[fixed], centres])[order]
            ),
        ).rounded()

    def inputs(self, features: Floats) -> Floats:
        """What `weight` multiplies."""
        return unit(self._damped(features - self.whitening.mean)) if self.whitening else features

    def logits(self, features: Floats) -> Floats:
        logits = dot(self.inputs(features), self.weight)
        if self.clarity is not None:
            logits *= dot(features, self.clarity[None, :-1]) + self.clarity[-1]
        logits += self.bias
        if not self.exemplars:
            return logits
        total = logits + self.exemplars.bonus(features)
        if self.restraint and self.screen:  # Of something foreign, the names have nothing to say.
            total -= (
                self.restraint.excess(total, logits) * (self.screen.margin(features) > 0)[:, None]
            )
        return total

    def ood_score(self, features: Floats) -> Floats:
        """The cosine to the nearest class centre, or 1 if the centres are not known.

        With a screen: how much better its own texts fit than the others, unless an exemplar is
        close enough to vouch for the photo.
        """
        if self.screen:
            margin = self.screen.margin(features)
            if self.exemplars:
                above = (self.exemplars.cosines(features) - self.exemplars.starts).max(axis=1)
                margin = np.maximum(margin, above - VOUCHING)
            return margin
        if not self.covariance:
            return np.ones(len(features), np.float32)
        nearest: Floats = dot(unit(features), self.covariance.centres).max(axis=1)
        if self.row_share:
            row = dot(self.inputs(features), self.weight).max(axis=1) / ROW_LENGTH
            nearest += self.row_share * (row - nearest)
        return nearest

    def direction(self, position: int) -> Floats:
        """The change in features that most favours one class over the others."""
        row: Floats = self._damped(self.weight[[position]] - self.weight.mean(axis=0))[0]
        if self.exemplars:
            gains = np.where(self.exemplars.classes == position, self.exemplars.gains, 0).clip(0)
            for exemplar in np.flatnonzero(gains).tolist():
                row += gains[exemplar] / ROW_LENGTH * self.exemplars.likeness.direction(exemplar)
        return row

    def _damped(self, rows: Floats) -> Floats:
        if not (self.covariance and self.whitening):
            return rows
        axes = self.covariance.axes
        return rows + dot(dot(rows, axes) * (self.whitening.gains - 1), axes.T)

    def tensors(self, name: str) -> dict[str, NDArray[Any]]:
        """The large ones are rounded, which keeps a head small enough to ship in a wheel."""
        tensors: dict[str, NDArray[Any]] = {"weight": self.weight, "bias": self.bias}
        tensors |= vars(self.covariance) if self.covariance else {}
        tensors |= vars(self.whitening) if self.whitening else {}
        tensors |= vars(self.screen) if self.screen else {}
        tensors |= vars(self.restraint) if self.restraint else {}
        tensors |= {} if self.clarity is None else {"clarity": self.clarity}
        tensors |= {"row_share": np.array([self.row_share], np.float32)} if self.row_share else {}
        if self.exemplars:
            parts = dict(vars(self.exemplars))
            tensors |= parts.pop("likeness").tensors("likeness")
            tensors |= {f"exemplars.{key}": tensor for key, tensor in parts.items()}
        is_large = self.whitening or len(self.weight) > _MOST_EXACT_ROWS
        for key in {"centres", "axes", *(["weight", "own"] if is_large else [])} & tensors.keys():
            steps = np.abs(tensors[key]).max(axis=1, keepdims=True).clip(1e-12) / 127
            tensors[key] = np.round(tensors[key] / steps).astype(np.int8)
            tensors[f"{key}_step"] = steps
        return {f"{name}.{key}": tensor for key, tensor in tensors.items()}

    def rounded(self) -> "Head":
        """As it will be once it has been stored."""
        return self.of(self.tensors(""), "")

    @classmethod
    def of(cls, tensors: Mapping[str, NDArray[Any]], name: str) -> "Head":
        def part(kind: Any, *keys: str) -> list[Floats]:
            keys = keys or tuple(field.name for field in fields(kind))
            steps = [tensors.get(f"{name}.{key}_step", np.float32(1)) for key in keys]
            arrays = [tensors[f"{name}.{key}"].astype(np.float32) for key in keys]
            return [np.multiply(x, step, out=x) for x, step in zip(arrays, steps, strict=True)]

        covariance = whitening = exemplars = screen = restraint = None
        if f"{name}.centres" in tensors:
            covariance = Covariance(*part(Covariance))
        if f"{name}.gains" in tensors:
            whitening = Whitening(*part(Whitening))
        if f"{name}.likeness.weight" in tensors:
            rest = (tensors[f"{name}.exemplars.{field.name}"] for field in fields(Exemplars)[1:])
            exemplars = Exemplars(cls.of(tensors, f"{name}.likeness"), *rest)
        if f"{name}.own" in tensors:
            screen = Screen(*part(Screen))
        if f"{name}.taught" in tensors:
            restraint = Restraint(tensors[f"{name}.taught"], tensors[f"{name}.slope"])
        weight, bias = part(cls, "weight", "bias")
        clarity, [row_share] = tensors.get(f"{name}.clarity"), tensors.get(f"{name}.row_share", [0])
        return cls(
            weight,
            bias,
            covariance,
            whitening,
            exemplars,
            screen,
            clarity,
            float(row_share),
            restraint,
        )


def _balanced(labels: Labels) -> Floats:
    """How many photos a class has says little about how common it is."""
    return np.asarray(1 / np.bincount(labels)[labels], np.float32)


def _fit_rows(
    inputs: Floats,
    labels: Labels,
    start: Floats,
    length: Floats | int,
    fixed: Floats,
    weights: Floats,
) -> Floats:
    """Rows of one length that tell classes apart. The first classes have `fixed` logits instead."""
    from scipy.optimize import minimize  # SciPy imports slowly, and prediction needs none of it.
    from scipy.special import log_softmax

    start, picked = unit(start), (np.arange(len(labels)), labels)

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        free = flat.reshape(start.shape).astype(np.float32)
        rows, drift = unit(free), free - start
        logs = log_softmax(np.hstack([fixed, inputs @ (length * rows).T]), axis=1)
        errors = np.exp(logs)
        errors[picked] -= 1
        slope = length * (errors[:, fixed.shape[1] :] * weights[:, None]).T @ inputs
        slope -= rows * (slope * rows).sum(axis=1, keepdims=True)
        slope /= np.linalg.norm(free, axis=1, keepdims=True).clip(1e-6)
        value = _ANCHOR * np.square(drift).sum() - weights @ logs[picked]
        return float(value), (slope + 2 * _ANCHOR * drift).ravel().astype(np.float64)

    options = {"maxiter": _STEPS, "maxcor": 5}
    best = minimize(loss, start.ravel().astype(float), jac=True, method="L-BFGS-B", options=options)
    return unit(best.x.reshape(start.shape)) * np.asarray(length, np.float32)
