"""From a photo to evidence on one device. Each look is taken only if the last left doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from speciesid.errors import ImageError, ModelError
from speciesid.images.box import WHOLE, Box
from speciesid.images.capture import Capture
from speciesid.images.decode import Decoded, Pixels, decoded, load_pixels
from speciesid.images.formats import ImageInput
from speciesid.inference.embedder import Embedder
from speciesid.inference.evidence import Evidence, softmax
from speciesid.inference.subject import subject_in_photo
from speciesid.networks.blueprint import readers_of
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
    kept: Decoded | None
    may_zoom: bool
    views: list[tuple[Pixels, float]] = field(default_factory=list)
    """What was looked at, with its weight."""
    closer: Box | None = None
    logits: list[Floats] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    familiarity: float = -1
    error: ImageError | None = None

    def add(self, logits: Floats, weight: float, familiarity: float) -> None:
        self.logits.append(logits)
        self.weights.append(weight)
        self.familiarity = max(self.familiarity, familiarity)

    @property
    def scores(self) -> Floats:
        mean = np.dot(self.weights, self.logits) / sum(self.weights)
        return softmax(mean.astype(np.float32))

    def forget(self) -> None:
        self.logits, self.weights, self.familiarity = [], [], -1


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
        self.embedder = self._looks["classifier"].embedder
        self.batch_size = self.embedder.engine.batch_size

    def prepare_first_look(self) -> None:
        self._looks.get("glance", self._looks["classifier"]).embedder.engine.prepare()

    def examine(
        self, batch: list[Sighting], threshold: float, alone: bool = False
    ) -> list[Evidence | ImageError]:
        # A later look may overturn an answer, so stopping needs more than naming does.
        margin = threshold + (1 - threshold) / 3
        sure = max(margin, _SURE_AT_BEST if self._best else _SURE)
        looking = self._glance(batch, margin, alone) if "glance" in self._looks else batch
        for zooms_left in reversed(range(_MOST_ZOOMS + 1)):
            self._look_in_full(looking, alone)
            looking = [e for e in looking if zooms_left and self._unsure(e, sure) and self._zoom(e)]
        if self._best:
            self._look_again([each for each in batch if self._unsure(each, sure)], alone)
        return [e.error or Evidence(e.scores, e.familiarity, e.view, e.capture) for e in batch]

    def _unsure(self, each: Sighting, sure: float, classes: int | None = None) -> bool:
        unfamiliar = each.familiarity < self._config.thresholds.familiarity
        return unfamiliar or each.scores[:classes].max() < sure

    def _glance(self, batch: list[Sighting], sure: float, alone: bool) -> list[Sighting]:
        """A small look. Gives the photos that it leaves in doubt."""
        glance, unsure = self._config.glance, []
        assert glance
        seen = self._looks["glance"].at([each.pixels for each in batch], alone)
        for each, (logits, familiarity, _) in zip(batch, seen, strict=True):
            each.add(logits, 1, familiarity)
            if self._unsure(each, max(sure, glance.threshold), glance.classes):
                each.forget()
                unsure.append(each)
        return unsure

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
            each.add(logits, filled, familiarity)

    def _zoom(self, each: Sighting) -> bool:
        if not each.closer:
            return False
        each.view, size, kept = each.closer, len(each.pixels), each.kept
        # Decoding a large JPEG again takes longer than every look together.
        if kept and (kept.is_full_size or each.view.side(each.aspect) * kept.image.height >= size):
            each.pixels = kept.pixels(size, each.view)
            return True
        try:
            each.pixels = load_pixels(each.photo, size, each.view)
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
                each.add(logits, weight * trust, each.familiarity)


def sight(photo: ImageInput, box: Box | None, size: int) -> Sighting:
    """Decode the whole photo, or the square around a box that is known."""
    with decoded(photo, size, box or WHOLE, identify=True) as whole:
        view = box.squared(whole.aspect, _AROUND_A_BOX) if box else WHOLE
        pixels, kept, capture = whole.pixels(size, view), whole.kept(), whole.capture
    return Sighting(photo, whole.aspect, view, pixels, capture, kept, may_zoom=box is None)
