"""A head whose rows are the vectors of names, and what labelled photos can add to it.

Its logits are a weighted sum of a few terms, so a few hundred field photos can fit the weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from speciesid.models.head import Head
from speciesid.models.name_parts import Exemplars, Screen
from speciesid.models.vectors import Floats, Labels, class_means, unit
from speciesid.taxonomy.taxon import Taxon

# About what image-text models learn to multiply a cosine by.
SCALE = 100
# A photo of another species is seldom more like an exemplar than this.
_START = 0.4
# How much more a photo counts that is a standard deviation sharper.
_CLARITY = 0.1
# The classes that a fit compares for each photo. The others have next to no probability.
_RIVALS = 300
_STEADYING = 1e-4


@dataclass(frozen=True)
class Labelled:
    """Photos, as features."""

    features: Floats
    truth: Labels
    groups: Labels

    def only(self, rows: NDArray[np.bool_]) -> "Labelled":
        return Labelled(self.features[rows], self.truth[rows], self.groups[rows])


@dataclass(frozen=True)
class Terms:
    """In the order of their weights: each prompt's vectors, the genus's, `hubness`, having an
    exemplar, likeness to it, that times `deficits`, and what it lends to its genus and family."""

    prompts: Floats
    """Prompts x classes x features."""
    kin: Labels
    """The number of each class's genus, and of its family."""
    offset: Floats
    """The log of how likely each class is before any photo is seen."""
    screen: Screen | None
    hubness: Floats
    """How much a name draws photos of all kinds."""
    clarity: Floats | None = None
    exemplars: Exemplars | None = None
    deficits: Floats | None = None
    """For each exemplar: how far its name alone falls short on its photos, in logits."""

    @property
    def first_guess(self) -> Floats:
        count = len(self.prompts)
        return np.array([*[1 / count] * count, *[0] * 7], np.float32)

    def head(self, weights: Floats) -> Head:
        *names, genus, hubness, listed, likeness, deficit, to_genus, to_family = weights
        rows = np.tensordot(names, self.prompts, 1)
        if genus:
            sums = np.zeros((self.kin[0].max() + 1, rows.shape[1]), np.float32)
            np.add.at(sums, self.kin[0], self.prompts.sum(axis=0))
            rows += genus * unit(sums)[self.kin[0]]
        bias, exemplars = self.offset + hubness * self.hubness, self.exemplars
        if exemplars:
            bias[exemplars.classes] += listed
            gains = 10 * (likeness + deficit * self.deficits)
            exemplars = replace(exemplars, gains=gains, lent=10 * np.array([to_genus, to_family]))
        # What all rows share changes no probability, and would use up their 8 bits.
        rows = SCALE * (rows - rows.mean(axis=0))
        return Head(rows, bias, exemplars=exemplars, screen=self.screen, clarity=self.clarity)

    def with_clarity(self, direction: Floats, features: Floats) -> "Terms":
        """`direction` leads from blurred photos to sharp ones."""
        row = direction * (_CLARITY / (features @ direction).std())
        return replace(self, clarity=np.append(row, 1 - (features @ row).mean()).astype(np.float32))

    def with_hubness(self, features: Floats, labels: Labels) -> "Terms":
        logs = log_softmax(SCALE * features @ unit(self.prompts.sum(axis=0)).T, axis=1)
        hubness = logsumexp(logs - np.log(np.bincount(labels)[labels, None]), axis=0)
        return replace(self, hubness=(hubness - hubness.mean()).astype(np.float32))

    def with_exemplars(self, features: Floats, truth: Labels, names_alone: Head) -> "Terms":
        classes, labels = np.unique(truth, return_inverse=True)
        losses = -log_softmax(names_alone.logits(features), axis=1)[np.arange(len(truth)), truth]
        exemplars = Exemplars(
            Head.fit(features, labels),
            classes,
            gains=np.zeros(len(classes), np.float32),
            starts=np.full(len(classes), _START, np.float32),
            kin=self.kin,
            lent=np.zeros(2, np.float32),
        )
        return replace(self, exemplars=exemplars, deficits=class_means(losses, labels))


def kin_of(taxa: Sequence[Taxon]) -> Labels:
    """A class with no known genus or family is alone in its own."""
    names = [[t.ancestor(rank) or f" {t.label}" for t in taxa] for rank in ("genus", "family")]
    return np.array([np.unique(each, return_inverse=True)[1] for each in names])


@dataclass(frozen=True)
class Design:
    """Each photo's likeliest classes, its own first."""

    terms: Floats
    """Photos x rivals x terms."""
    offsets: Floats

    @classmethod
    def of(cls, terms: Terms, features: Floats, truth: Labels, priors: Floats | float) -> "Design":
        """`priors` is added to the logits."""
        rough = terms.head(terms.first_guess).logits(features) + priors
        if exemplars := terms.exemplars:
            rough[:, exemplars.classes] += 40 * exemplars.excess(features)
        rough[np.arange(len(truth)), truth] = np.inf
        rivals = np.argsort(-rough, axis=1)[:, :_RIVALS]
        bare = replace(terms, offset=np.zeros_like(terms.offset))
        units = np.eye(len(terms.first_guess), dtype=np.float32)
        values = [np.take_along_axis(bare.head(u).logits(features), rivals, 1) for u in units]
        offsets = np.broadcast_to(terms.offset + priors, rough.shape)
        return cls(np.stack(values, axis=-1), np.take_along_axis(offsets, rivals, 1))

    @classmethod
    def joined(cls, parts: Sequence["Design"]) -> "Design":
        return cls(np.vstack([p.terms for p in parts]), np.vstack([p.offsets for p in parts]))

    def fit(self, start: Floats, shares: NDArray[Any]) -> Floats:
        """The weights with the least log loss, where each photo counts for its share."""
        terms, offsets, shares = (
            self.terms[shares > 0],
            self.offsets[shares > 0],
            shares[shares > 0],
        )

        def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            logs = log_softmax(terms @ weights.astype(np.float32) + offsets, axis=1)
            errors = np.einsum("nr,nrt->nt", np.exp(logs), terms) - terms[:, 0]
            drift = weights - start
            value = _STEADYING * drift @ drift - shares @ logs[:, 0]
            return float(value), shares @ errors + 2 * _STEADYING * drift

        return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B").x, np.float32)
