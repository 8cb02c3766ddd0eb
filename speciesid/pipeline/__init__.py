"""read -> detect -> classify -> priors -> aggregate -> decide.

Each stage is a function from a stream of observations to a stream, in the file of its name.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby, islice
from numbers import Real
from typing import Any, Literal

from speciesid import engines
from speciesid.errors import SpeciesIdError
from speciesid.models.config import Thresholds
from speciesid.models.folder import Model
from speciesid.pipeline.aggregate import aggregate
from speciesid.pipeline.classify import Cascade, classify
from speciesid.pipeline.clips import as_event, with_frames
from speciesid.pipeline.decide import Rules, decide
from speciesid.pipeline.detect import detect
from speciesid.pipeline.events import CANDIDATES, with_top
from speciesid.pipeline.inputs import Group
from speciesid.pipeline.priors import build_priors, priors
from speciesid.pipeline.ranges import Location, Place, RangePrior, checked_location, located
from speciesid.pipeline.read import in_batches, read
from speciesid.plugin.registry import registry
from speciesid.progress import log
from speciesid.records import Observation, Prediction
from speciesid.taxonomy.rollup import RollUp

VIDEO_RATE = 1.0


@dataclass(frozen=True, kw_only=True)
class Options:
    """What may change from call to call."""

    top_k: int = 5
    threshold: float | None = None
    coordinates: bool = False
    priors: Mapping[str, Any] = field(default_factory=dict)
    """Values by the prior's name."""
    location: Place | Literal[False] | None = None
    """None for each photo's own, and False for none."""
    language: str | None = None
    detector: str | None = None
    detector_argument: str | None = None
    video_rate: float = VIDEO_RATE

    @classmethod
    def of(
        cls,
        top_k: int = 5,
        threshold: float | None = None,
        coordinates: bool = False,
        priors: Mapping[str, Any] | None = None,
        location: Location = None,
        language: str | None = None,
        video_rate: float = VIDEO_RATE,
    ) -> "Options":
        """From a caller's arguments."""
        if not isinstance(video_rate, Real) or not 0 < video_rate <= 1000:
            raise SpeciesIdError(f"The video rate is above 0 and up to 1,000, not {video_rate!r}.")
        return cls(
            video_rate=float(video_rate),
            top_k=top_k,
            threshold=threshold,
            coordinates=coordinates,
            priors=priors or {},
            location=checked_location(location),
            language=registry().languages.code(language),
        )


class Pipeline:
    """A model, with its networks opened on the device that suits each job. Thread-safe."""

    def __init__(self, model: Model, device: str, best: bool = False, crop: bool = True) -> None:
        engines.check_device(device)
        self.model, self.device, self.best, self.crop = model, device, best, crop
        self._rollup = RollUp(model.config.taxa)
        self.ranges = RangePrior(model.config)
        self._has_hinted = False
        self._cascades: dict[str, Cascade] = {}
        self._opening = threading.Lock()

    def run(
        self, groups: Iterable[Group], options: Options, count: int
    ) -> Iterator[list[Prediction]]:
        """Every stage: each group's records, lazily and in order. `count` is as for `score`."""
        rules = self.rules(options)
        stream = (replace(o, group=number) for number, group in enumerate(groups) for o in group)
        frames = with_frames(stream, options.video_rate)
        weighed = self.weigh(self.score(frames, options, count), options)
        combined = aggregate(weighed, rules.thresholds.familiarity)
        for_clips = replace(rules, top_k=max(rules.top_k, CANDIDATES))

        def records(group: Iterator[Observation]) -> list[Prediction]:
            own = rules if (first := next(group)).seconds is None else for_clips
            found = decide(chain([first], group), own, self.model, options.coordinates)
            return list(with_top(as_event(list(found)), rules.top_k))

        return (records(group) for _, group in groupby(combined, key=lambda each: each.group))

    def weigh(self, scored: Iterable[Observation], options: Options) -> Iterator[Observation]:
        """The fourth stage. Only a model that was calibrated with ranges uses them unasked."""
        config = self.model.config
        built, placed = build_priors(config.taxa, options.priors), located(scored, options.location)
        if options.location and not self.ranges.at(None):
            log.warning("No plugin has ranges for this model, so the location weighs nothing.")
        elif options.location or config.ranges:
            # Asked for by name, it would count twice.
            built = {n: w for n, w in built.items() if not registry().priors.get(n).is_range}
            built["ranges"] = self.ranges
        is_wanted = config.ranges and options.location is None
        return priors(map(self._hinting, placed) if is_wanted else placed, built)

    def _hinting(self, each: Observation) -> Observation:
        if each.scores is not None and not each.location and not self._has_hinted:
            self._has_hinted = True
            log.info(
                "A place would give more and better names. For photos without GPS, "
                "give --location LAT,LON."
            )
        return each

    def score(
        self, observations: Iterable[Observation], options: Options, count: int
    ) -> Iterator[Observation]:
        """The first three stages. `count` is how many photos there are, or 0 if that is unknown."""

        def batched(part: Iterator[Observation], count: int) -> Iterator[Observation]:
            if first := list(islice(part, 1)):
                cascade = self.cascade(count)
                cascade.prepare(alone=False)
                work = partial(self.score_batch, options, cascade)
                yield from in_batches(work, chain(first, part), cascade.batch_size)

        stream = iter(observations)
        lone = list(islice(stream, int(count == 1)))
        if lone and lone[0].seconds is not None:  # It is the first of many frames.
            stream = chain(lone, stream)
        elif lone:
            found = self._while_opening(self._detected(lone, options))
            threshold = self.rules(options).thresholds.confidence
            yield from classify(found, self.cascade(1), threshold, alone=True)
        # A stream or a folder shows that it is a large job only by going on.
        small = islice(stream, engines.LARGE_JOB if count < engines.LARGE_JOB else 0)
        yield from batched(small, count)
        yield from batched(stream, engines.LARGE_JOB)

    def score_batch(
        self, options: Options, cascade: Cascade, batch: list[Observation]
    ) -> list[Observation]:
        threshold = self.rules(options).thresholds.confidence
        return list(classify(self._detected(batch, options), cascade, threshold))

    def _detected(self, batch: Iterable[Observation], options: Options) -> Iterator[Observation]:
        detector = registry().detectors.get(options.detector) if options.detector else None
        # Until there are boxes, it is not known how finely to decode.
        size = None if detector else self.model.config.architecture.preprocessing.size
        return detect(read(batch, size), detector, options.detector_argument)

    def rules(self, options: Options) -> Rules:
        config, threshold = self.model.config, options.threshold
        thresholds = (self.best and config.best_thresholds) or config.thresholds
        if options.top_k < 1:
            raise SpeciesIdError(f"top_k must be at least 1, not {options.top_k}.")
        if threshold is not None:
            if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
                raise SpeciesIdError(
                    f"The threshold is a probability from 0 to 1, not {threshold!r}."
                )
            thresholds = (
                replace(thresholds, confidence=float(threshold)) if threshold else Thresholds()
            )
        names = registry().languages.names(options.language)
        return Rules(rollup=self._rollup, thresholds=thresholds, top_k=options.top_k, names=names)

    def cascade(self, photos: int) -> Cascade:
        device = engines.choose_device(
            self.device, photos, bool(self.model.config.glance) and not self.best
        )
        with self._opening:
            if device not in self._cascades:
                self._cascades[device] = Cascade(self.model, device, self.best, self.crop)
            return self._cascades[device]

    def _while_opening(self, found: Iterator[Observation]) -> Iterable[Observation]:
        """The first photo is decoded while the network loads."""
        if self._cascades:
            return found
        with ThreadPoolExecutor(1) as pool:
            decoding = pool.submit(list, found)
            cascade = self.cascade(1)
            pool.submit(self._rollup.prepare)
            cascade.prepare(alone=True)
        return decoding.result()
