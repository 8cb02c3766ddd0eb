"""Stage 3: class probabilities. Each further forward pass runs only if the last left doubt."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from speciesid.engines import Embedder
from speciesid.errors import ImageError, ModelError
from speciesid.media.box import Box
from speciesid.media.decode import Photo, Pixels
from speciesid.media.prefetch import map_ahead
from speciesid.models.blueprint import Blueprint, Member, members_of
from speciesid.models.config import Architecture
from speciesid.models.folder import Model
from speciesid.models.vectors import Floats, softmax
from speciesid.pipeline.read import first_view, read
from speciesid.pipeline.subject import subject_in_photo
from speciesid.records import Observation

# The probability past which further passes change nothing, at standard and at best quality.
_SURE, _SURE_AT_BEST = 0.97, 0.99
_MOST_CROPS = 2
# A crop must be this much smaller than the last view to be worth a pass.
_WORTH_CROPPING = 0.8
# Views of a locator's subject, in its sides. Its map peaks on the head and may leave out the rest.
_WIDE, _CLOSE_UP, _TIGHT = 1.9, 1.6, 1.3
# A photo with a side of up to so many of the network's is often a close-up already.
_SMALL_PHOTO = 2


def classify(
    batch: Iterable[Observation], cascade: "Cascade", threshold: float, alone: bool = False
) -> Iterator[Observation]:
    """`alone` means that no other batch is coming, so this one may take every core."""
    started = [_start(each, cascade.size) for each in batch]
    cascade.run([each for each in started if isinstance(each, _Passes)], threshold, alone)
    for each in started:
        yield replace(each.result() if isinstance(each, _Passes) else each, photo=None)


def _start(observation: Observation, size: int) -> "_Passes | Observation":
    photo = observation.photo
    if not photo or observation.error or observation.category != "animal":
        return replace(observation, photo=None)
    try:
        whole, view = first_view(observation, size)
    except ImageError as error:
        return replace(observation, error=str(error))
    photo.trim()
    is_small = whole.is_full_size and max(whole.image.size) <= _SMALL_PHOTO * size
    return _Passes(observation, photo, whole.aspect, view, whole.pixels(size, view), is_small)


@dataclass
class _Passes:
    """The forward passes over one animal so far."""

    observation: Observation
    photo: Photo
    aspect: float
    view: Box
    pixels: Pixels
    is_small: bool
    views: list[tuple[Pixels, float]] = field(default_factory=list)
    """What the main network saw, with its weight."""
    closer: Box | None = None
    logits: list[Floats] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    ood_score: float = -1
    subject: Box | None = None

    def add(self, logits: Floats, weight: float, ood_score: float) -> None:
        self.logits.append(logits)
        self.weights.append(weight)
        self.ood_score = max(self.ood_score, ood_score)

    @property
    def scores(self) -> Floats:
        # Not a BLAS call, whose threads would go on spinning on the engine's cores.
        total = np.einsum("n,nc->c", self.weights, self.logits)
        return softmax((total / sum(self.weights)).astype(np.float32))

    @property
    def is_close_up(self) -> bool:
        side = self.subject.side(self.aspect) if self.subject else 0
        return _WIDE * side >= _WORTH_CROPPING * self.view.side(self.aspect)

    def crop(self) -> bool:
        """Move to the closer view, if there is one."""
        if not self.closer:
            return False
        try:
            self.view, self.pixels = self.closer, self.photo.pixels(len(self.pixels), self.closer)
        except ImageError as error:
            self.observation = replace(self.observation, error=str(error))
        self.photo.trim()
        return not self.observation.error

    def frame(self, grow: float, below: float = np.inf) -> bool:
        """Move to a view of the locator's subject, if it is `below` this share of the last."""
        if not self.subject or self.observation.error:
            return False
        view = self.subject.squared(self.aspect, grow)
        is_new = view != self.view and view.side(self.aspect) < below * self.view.side(self.aspect)
        self.closer = view if is_new else None
        return self.crop()

    def result(self) -> Observation:
        if self.observation.error:
            return self.observation
        return replace(
            self.observation,
            scores=self.scores,
            ood_score=self.ood_score,
            view=self.view,
        )


class _Network:
    """A member of the model, opened on a device."""

    def __init__(self, member: Member, device: str) -> None:
        self.embedder = Embedder(member.blueprint, device)
        self._head, self._temperature = member.head, member.calibration.temperature

    def __call__(
        self, pixels: Sequence[Pixels], alone: bool
    ) -> Iterator[tuple[Floats, float, Floats]]:
        """Calibrated logits, the out-of-distribution score and the subject's map, for each."""
        if not pixels:
            return iter(())
        features, maps = self.embedder.embed(pixels, alone)
        if features.shape[1] != self._head.weight.shape[1]:
            raise ModelError(
                "The model's classifier does not fit its backbone. Restore its config.json, "
                "or install the version of the backbone's plugin that it was trained with."
            )
        logits = self._head.logits(features) / self._temperature
        return zip(logits, self._head.ood_score(features).tolist(), maps, strict=True)


def _locate(embedder: Embedder, batch: list[_Passes], alone: bool) -> None:
    maps = embedder.embed([each.pixels for each in batch], alone).maps if batch else ()
    for each, heat in zip(batch, maps, strict=True):
        each.subject = subject_in_photo(heat, each.view, each.aspect)


class Locator:
    """A small network that finds the subject, so that a large one need look only once."""

    def __init__(self, architecture: Architecture, device: str) -> None:
        self.embedder = Embedder(blueprint := Blueprint(architecture), device)
        self.coarse = Embedder(blueprint.at_size(blueprint.size // 2), device)

    def frame(self, batch: list[_Passes], alone: bool) -> None:
        """Half the size is a quarter of the work. It is enough to tell a close-up, and to outline
        a subject in a crop, but not to find a small one in a whole frame."""
        batch = [each for each in batch if not each.observation.box]
        _locate(self.coarse, [each for each in batch if each.is_small], alone)
        batch = [each for each in batch if not each.is_close_up]
        _locate(self.embedder, batch, alone)
        _locate(self.coarse, [e for e in batch if e.frame(_CLOSE_UP, _WORTH_CROPPING)], alone)
        for each in batch:
            each.frame(_WIDE)

    def views(self, batch: list[Observation]) -> list[Box | ImageError]:
        """Those that `classify` would take."""
        size = self.embedder.blueprint.size
        started = [_start(each, size) for each in read(batch, size, with_metadata=False)]
        self.frame([each for each in started if isinstance(each, _Passes)], alone=False)
        return [e.view if isinstance(e, _Passes) else ImageError(e.error) for e in started]


class Cascade:
    """The early exit, the main network with its crops, and at best quality the ensemble."""

    def __init__(self, model: Model, device: str, best: bool, crop: bool) -> None:
        self._config, self._best = model.config, best
        self._subject_size = (
            model.config.subject_size if crop and not model.config.locator else None
        )
        # A fine-tuned network has seen crops of every tightness, so a small photo needs no other.
        self._is_tuned = bool(model.config.training.steps and model.network_file)
        main, *others = members_of(model)
        small = others.pop(0) if model.config.glance else None
        self._main = _Network(main, device)
        self._small = _Network(small, device) if small and not best else None
        locator = model.config.locator
        self._locator = Locator(locator, device) if locator and crop else None
        self._ensemble = [_Network(member, device) for member in others if best]
        self.size, self.batch_size = main.blueprint.size, self._main.embedder.engine.batch_size

    def prepare(self, alone: bool) -> None:
        """Load the networks that every photo needs, side by side."""
        first = [(self._small or self._main).embedder]
        first += [self._locator.coarse, self._locator.embedder] if self._locator else []
        list(map_ahead(lambda each: each.engine.prepare(alone), first))

    def run(self, batch: list[_Passes], threshold: float, alone: bool) -> None:
        # A later pass may overturn an answer, so stopping needs more than naming does.
        margin = threshold + (1 - threshold) / 3
        sure = max(margin, _SURE_AT_BEST if self._best else _SURE)
        if self._locator:
            self._locator.frame(batch, alone)
        batch = [each for each in batch if not each.observation.error]
        pending = self._exit_early(batch, margin, alone)
        for crops_left in reversed(range(_MOST_CROPS + 1)):
            self._forward(pending, sure, alone)
            pending = [e for e in pending if crops_left and self._unsure(e, sure) and e.crop()]
        if self._best:
            pending = [each for each in batch if self._unsure(each, sure)]
            self._forward([each for each in pending if each.frame(_TIGHT)], sure, alone)
            self._augment(pending, alone)

    def _unsure(self, each: _Passes, sure: float, classes: int | None = None) -> bool:
        unfamiliar = each.ood_score < self._config.thresholds.familiarity
        return unfamiliar or each.scores[:classes].max() < sure

    def _exit_early(self, batch: list[_Passes], sure: float, alone: bool) -> list[_Passes]:
        """Gives those that the small pass leaves in doubt. It then counts for nothing."""
        if not self._small or not (config := self._config.glance):
            return batch
        unsure, results = [], self._small([each.pixels for each in batch], alone)
        for each, (logits, ood_score, _) in zip(batch, results, strict=True):
            each.add(logits, 1, ood_score)
            if self._unsure(each, max(sure, config.threshold), config.classes):
                each.logits, each.weights, each.ood_score = [], [], -1
                unsure.append(each)
        return unsure

    def _forward(self, batch: list[_Passes], sure: float, alone: bool) -> None:
        results = self._main([each.pixels for each in batch], alone)
        for each, (logits, ood_score, heat) in zip(batch, results, strict=True):
            filled, each.closer = 1.0, None
            each.add(logits, filled, ood_score)
            is_settled = not each.views and not self._unsure(each, sure)
            is_as_trained = each.is_small and self._is_tuned
            if self._subject_size and not (each.observation.box or is_settled or is_as_trained):
                subject = subject_in_photo(heat, each.view, each.aspect)
                crop = subject.squared(each.aspect, 1 / self._subject_size)
                filled = min(1, crop.side(each.aspect) / each.view.side(each.aspect))
                each.closer = crop if filled < _WORTH_CROPPING else None
            # A view counts for as much as the subject fills it.
            each.views.append((each.pixels, filled))
            each.weights[-1] = filled

    def _augment(self, batch: list[_Passes], alone: bool) -> None:
        """Test-time augmentation by a mirror, and the ensemble. All backbones weigh alike."""
        views = [(each, pixels, weight) for each in batch for pixels, weight in each.views]
        for network, step, trust in [(self._main, -1, 1), *((n, 1, 2) for n in self._ensemble)]:
            results = network([pixels[:, ::step] for _, pixels, _ in views], alone)
            for (each, _, weight), (logits, _, _) in zip(views, results, strict=True):
                each.add(logits, weight * trust, each.ood_score)
