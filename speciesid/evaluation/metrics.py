"""How well a model names labelled photos."""

import math
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from speciesid.data.dataset import most_held_out, read_datasets
from speciesid.data.sample import Sample, with_detector_boxes
from speciesid.errors import DataError, some
from speciesid.evaluation.coverage import Coverage, CoverageTally
from speciesid.evaluation.overlap import learnt_from
from speciesid.files import PathLike
from speciesid.models.tasks import classes_by_label
from speciesid.pipeline import Options, Pipeline
from speciesid.pipeline.decide import with_soft_priors
from speciesid.progress import log, track
from speciesid.spreadsheet import TableLike, table_files
from speciesid.taxonomy.rollup import likeliest_first


@dataclass(frozen=True)
class Scores:
    precision: float
    recall: float
    f1: float
    images: int


@dataclass(frozen=True)
class Confusion:
    true: str
    predicted: str
    images: int


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    accuracy: float
    """Top-1, from 0 to 1."""
    accuracy_interval: tuple[float, float]
    """Wilson's 95% interval."""
    top5_accuracy: float
    loss: float
    calibration_error: float
    """The mean gap between confidence and accuracy, over 15 bins of confidence."""
    answers: Coverage
    """At the threshold in use."""
    coverage: list[Coverage]
    images: int
    """The photos scored: those that are readable and of a class the model has."""
    training_images: int = 0
    """Files that the model learnt from."""
    macro: Scores
    per_class: dict[str, Scores]
    confusions: list[Confusion]
    """Every kind of mistake, the most frequent first."""
    missing_classes: dict[str, int]
    """The labels that match no class of the model, with their photo counts."""
    unreadable: dict[str, str]
    """Paths, with the reason for each."""

    def __repr__(self) -> str:
        return f"<Evaluation: top-1 {self.accuracy:.1%} on {self.images:,} photos>"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def evaluate_data(
    pipeline: Pipeline, data: Sequence[TableLike], options: Options, boxes: PathLike | None
) -> Evaluation:
    with tempfile.TemporaryDirectory() as scratch:
        chosen = []
        for samples in read_datasets(table_files(data), Path(scratch)):
            if split := samples[-1].split:
                log.info(f"Scoring the {split} split.")
            chosen += most_held_out(samples)
        result = evaluate_samples(pipeline, with_detector_boxes(chosen, boxes), options)
        seen = learnt_from(pipeline.model.config.training.photo_hashes, chosen)
    if seen:
        log.warning(
            f"The model learnt from {seen:,} of these {len(chosen):,} photos, so the figures "
            "flatter it. Score it on others."
        )
    return replace(result, training_images=seen)


def evaluate_samples(
    pipeline: Pipeline, samples: Sequence[Sample], options: Options | None = None
) -> Evaluation:
    taxa, options = pipeline.model.config.taxa, options or Options()
    accepted = classes_by_label(pipeline.model, {s.label for s in samples}, options.language)
    missing = Counter(sample.label for sample in samples if not accepted[sample.label])
    if not any(accepted.values()):
        raise DataError(
            f"No label in the data ({some(missing)}) matches a label, scientific name or common "
            f"name of the model ({some(taxon.label for taxon in taxa)}). "
            "Other species are scored only beside photos of the model's own."
        )
    # An answer is told in the data's words where the data has that class.
    words = [taxon.label for taxon in taxa]
    for label, classes in accepted.items():
        for position in classes:
            words[position] = label

    tally = CoverageTally(pipeline.rules(options), pipeline.rules(Options()).thresholds)
    results = pipeline.score([s.observation for s in samples], options, len(samples))
    results = pipeline.weigh(results, options)
    unreadable, losses, top5 = {}, [], 0
    pairs: Counter[tuple[str, str]] = Counter()
    for each, sample in zip(track(results, len(samples), "Scoring"), samples, strict=True):
        if each.scores is None:
            unreadable[str(sample.path)] = str(each.error)
            continue
        scores, right = with_soft_priors(each), accepted[sample.label]
        tally.add(scores, each.ood_score, [taxa[position] for position in right])
        if not right:
            continue
        best = likeliest_first(scores, 5).tolist()
        pairs[sample.label, sample.label if best[0] in right else words[best[0]]] += 1
        top5 += not set(right).isdisjoint(best)
        losses.append(-math.log(max(float(scores[right].sum()), 1e-12)))
    if not pairs:
        reasons = some(f"{path}: {why}" for path, why in unreadable.items())
        raise DataError(f"None of the photos to score could be read ({reasons}).")

    images, per_class = pairs.total(), _per_class(pairs)
    accuracy = sum(pairs[label, label] for label in per_class) / images
    means = (
        fmean(getattr(s, key) for s in per_class.values()) for key in ("precision", "recall", "f1")
    )
    precision, recall, f1 = means
    return Evaluation(
        accuracy=accuracy,
        accuracy_interval=wilson_interval(accuracy, images),
        top5_accuracy=top5 / images,
        loss=fmean(losses),
        calibration_error=tally.calibration_error(),
        answers=tally.in_use(),
        coverage=tally.curve(),
        images=images,
        macro=Scores(precision, recall, f1, images),
        per_class=per_class,
        confusions=[Confusion(a, b, count) for (a, b), count in pairs.most_common() if a != b],
        missing_classes=dict(missing),
        unreadable=unreadable,
    )


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    pull = 1.959964**2 / count
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return max(0, low), min(1, high)


def _per_class(pairs: Counter[tuple[str, str]]) -> dict[str, Scores]:
    truths: Counter[str] = Counter()
    answers: Counter[str] = Counter()
    for (true, predicted), count in pairs.items():
        truths[true] += count
        answers[predicted] += count
    return {
        label: Scores(
            precision=pairs[label, label] / max(1, answers[label]),
            recall=pairs[label, label] / count,
            f1=2 * pairs[label, label] / (count + answers[label]),
            images=count,
        )
        for label, count in sorted(truths.items())
    }
