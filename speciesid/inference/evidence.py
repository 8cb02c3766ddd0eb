"""What photos alone say about an animal, before any decision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speciesid.images.box import WHOLE, Box
from speciesid.images.capture import Capture
from speciesid.store.classifier import Floats

# The chance that a photo misleads outright. It keeps one photo from silencing another.
_MISLEADING = 0.01


@dataclass(frozen=True)
class Evidence:
    scores: Floats
    """A probability for each class, given that the animal is of one of them."""
    familiarity: float
    view: Box = WHOLE
    """The closest part of the photo that was looked at."""
    capture: Capture = Capture()  # noqa: RUF009 (a tuple)


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    result: Floats = powers / powers.sum(axis=-1, keepdims=True)
    return result


def combine(photos: Sequence[Evidence], least_familiarity: float) -> Evidence:
    """Photos of one individual, less any that are unfamiliar while others are not.

    They share their errors, so their evidence is averaged and does not add up.
    """
    photos = [each for each in photos if each.familiarity >= least_familiarity] or photos
    if len(photos) == 1:
        return photos[0]
    scores = np.stack([each.scores for each in photos])
    logits = np.log(scores + _MISLEADING / scores.shape[1]).mean(axis=0)
    return Evidence(softmax(logits), max(each.familiarity for each in photos))
