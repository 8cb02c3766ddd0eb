"""From a photo to evidence on one device. Each look is taken only if the last left doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image

from speciesid.errors import ImageError, ModelError
from speciesid.images.box import WHOLE, Box
from speciesid.images.capture import Capture, fingerprint
from speciesid.images.decode import Pixels, decode, load_pixels
from speciesid.images.formats import ImageInput, reason
from speciesid.inference.embedder import Embedder
from speciesid.inference.evidence import Evidence, softmax
from speciesid.inference.pipeline import map_ahead
from speciesid.inference.subject import subject_in_photo
from speciesid.networks.blueprint import Blueprint, readers_of
from speciesid.observations.observation import path_of
from speciesid.store.classifier import Classifier, Floats
from speciesid.store.config import Calibration
from speciesid.store.folder import Model

# The probability past which further looks change nothing, at standard and at best quality.
_SURE, _SURE_AT_BEST = 0.97, 0.99
_MOST_ZOOMS = 2
# A crop must be this much smaller than the last view to be worth a look.
_WORTH_ZOOMING = 0.8
_AROUND_A_BOX = 1.1


@dataclass
class Sighting:
    """A photo, and what has been made of it so far."""

    photo: ImageInput
    aspect: float
    view: Box
    pixels: Pixels
    capture: Capture
    reduced: Image.Image | None
    may_zoom: bool
    views: list[tuple[Pixels, float]] = field(default_factory=list)
    """What was looked at, with its weight."""
    closer: Box | None = None
    logits: list[Floats] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    familiarity: float = -1
    error: ImageError | None = None

    def scores(self) -> Floats:
        return softmax(np.average(self.logits, 0, self.weights).astype(np.float32))


class _Look(NamedTuple):
    embedder: Embedder
    classifier: Classifier
    calibration: Calibration

    def at(self, pixels: Sequence[Pixels], alone: bool) -> Iterator[tuple[Floats, float, Floats]]:
        """Calibrated logits, familiarity and the subject's map, for each picture."""
        features, maps = self.embedder.see(pixels, alone)
        if features.shape[1] != self.classifier.weight.shape[1]:
            raise ModelError(
                "The model's classifier does not fit its backbone. Restore its config.json, "
                "or install the version of the backbone's plugin that it was trained with."
            )
        logits = self.classifier.logits(features) / self.calibration.temperature
        return zip(logits, self.classifier.familiarity(features).tolist(), maps, strict=True)


class Scorer:
    def __init__(self, model: Model, device: str, best: bool, crop: bool) -> None:
        self._config, self._best = model.config, best
        self._subject_size = model.config.subject_size if crop else None
        self._looks = {
            name: _Look(Embedder(blueprint, device), model.classifiers[name], calibration)
            for name, (blueprint, calibration) in readers_of(model).items()
            if name == "classifier" or best != (name == "glance")
        }
        self._size = Blueprint.of(model).size
        self.batch_size = self._looks["classifier"].embedder.engine.batch_size

    def prepare(self, alone: bool) -> None:
        """Load the looks side by side, which takes little longer than loading one."""
        list(map_ahead(lambda look: look.embedder.engine.prepare(alone), self._looks.values()))

    def examine(
        self, batch: list[Sighting], threshold: float, alone: bool = False
    ) -> list[Evidence | ImageError]:
        # A later look may overturn an answer, so stopping needs more than naming does.
        margin = threshold + (1 - threshold) / 3
        unsure = batch
        if self._config.glance and "glance" in self._looks:
            seen = self._looks["glance"].at([each.pixels for each in batch], alone)
            for each, (logits, familiarity, _) in zip(batch, seen, strict=True):
                each.logits, each.weights, each.familiarity = [logits], [1], familiarity
            glance = self._config.glance
            unsure = self._unsure(batch, max(margin, glance.threshold), glance.classes)
            for each in unsure:
                each.logits, each.weights, each.familiarity = [], [], -1
        sure = max(margin, _SURE_AT_BEST if self._best else _SURE)
        looking = unsure
        for zooms_left in reversed(range(_MOST_ZOOMS + 1)):
            self._look_in_full(looking, alone)
            looking = [
                each for each in self._unsure(looking, sure) if zooms_left and self._zoom(each)
            ]
        if self._best:
            self._look_again(self._unsure(unsure, sure), alone)
        return [
            each.error or Evidence(each.scores(), each.familiarity, each.view, each.capture)
            for each in batch
        ]

    def _unsure(
        self, batch: list[Sighting], sure: float, classes: int | None = None
    ) -> list[Sighting]:
        least = self._config.thresholds.familiarity
        return [
            each
            for each in batch
            if each.scores()[:classes].max() < sure or each.familiarity < least
        ]

    def _look_in_full(self, batch: list[Sighting], alone: bool) -> None:
        if not batch:
            return
        seen = self._looks["classifier"].at([each.pixels for each in batch], alone)
        for each, (logits, familiarity, heat) in zip(batch, seen, strict=True):
            filled, each.closer = 1.0, None
            if self._subject_size and each.may_zoom:
                subject = subject_in_photo(heat, each.view, each.aspect)
                crop = subject.squared(each.aspect, 1 / self._subject_size)
                filled = min(1, crop.side(each.aspect) / each.view.side(each.aspect))
                each.closer = crop if filled < _WORTH_ZOOMING else None
            # A view counts for as much as the subject fills it.
            each.views.append((each.pixels, filled))
            each.logits.append(logits)
            each.weights.append(filled)
            each.familiarity = max(each.familiarity, familiarity)

    def _zoom(self, each: Sighting) -> bool:
        if not each.closer:
            return False
        # Decoding a large JPEG again takes longer than every look together.
        source = each.photo
        if each.reduced and each.closer.side(each.aspect) * each.reduced.height >= self._size:
            source = each.reduced
        try:
            each.pixels, each.view = load_pixels(source, self._size, each.closer), each.closer
        except ImageError as error:
            each.error = error
        return not each.error

    def _look_again(self, batch: list[Sighting], alone: bool) -> None:
        """Every view in a mirror, and through each extra backbone. All backbones weigh alike."""
        views = [(each, pixels, weight) for each in batch for pixels, weight in each.views]
        passes = [("classifier", -1, 1)]
        passes += [(name, 1, 2) for name in self._looks if name != "classifier"]
        for name, step, trust in passes if views else ():
            seen = self._looks[name].at([pixels[:, ::step] for _, pixels, _ in views], alone)
            for (each, _, weight), (logits, _, _) in zip(views, seen, strict=True):
                each.logits.append(logits)
                each.weights.append(weight * trust)


def sight(photo: ImageInput, box: Box | None, size: int) -> Sighting:
    """Decode the whole photo, or the square around a box that is known."""
    pixels, aspect, capture, reduced = decode(
        photo, size, box or WHOLE, _AROUND_A_BOX if box else None
    )
    if path := path_of(photo):
        try:
            capture = capture._replace(fingerprint=fingerprint(path))
        except OSError as error:
            raise ImageError(reason(error)) from error
    view = box.squared(aspect, _AROUND_A_BOX) if box else WHOLE
    return Sighting(photo, aspect, view, pixels, capture, reduced, may_zoom=box is None)
