"""How often a model names labelled photos correctly."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from speciesid.errors import DataError, some
from speciesid.inference.identifier import Identifier
from speciesid.progress import track
from speciesid.taxa.names import NameIndex
from speciesid.training.dataset import Sample


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    accuracy: float
    """Top-1, from 0 to 1."""
    top5_accuracy: float
    images: int
    """The photos scored: those that are readable and of a class the model has."""
    classes: int
    missing_classes: dict[str, int]
    """The folders that match no class of the model, with their photo counts."""
    unreadable: dict[str, str]
    """Paths, with the reason for each."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def evaluate_samples(identifier: Identifier, samples: Sequence[Sample]) -> Evaluation:
    index = NameIndex(identifier.taxa)
    accepted = {
        label: {identifier.taxa[i].label for i in index.find(label)}
        for label in {sample.label for sample in samples}
    }
    known = [sample for sample in samples if accepted[sample.label]]
    missing = Counter(sample.label for sample in samples if not accepted[sample.label])
    if not known:
        raise DataError(
            f"No folder ({some(missing)}) matches a label, scientific name or common name of "
            f"the model ({some(taxon.label for taxon in identifier.taxa)})."
        )
    predictions = identifier.predict_many([sample.path for sample in known], top_k=5)
    unreadable = {}
    scored: Counter[str] = Counter()
    top1 = top5 = 0
    for prediction, sample in zip(track(predictions, len(known), "Scoring"), known, strict=True):
        if prediction.error:
            unreadable[str(sample.path)] = prediction.error
            continue
        hits = [each.label in accepted[sample.label] for each in prediction.candidates]
        scored[sample.label] += 1
        top1 += hits[0]
        top5 += any(hits)
    if not scored:
        reasons = some(f"{path}: {why}" for path, why in unreadable.items())
        raise DataError(f"None of the photos to score could be read ({reasons}).")
    return Evaluation(
        accuracy=top1 / scored.total(),
        top5_accuracy=top5 / scored.total(),
        images=scored.total(),
        classes=len(scored),
        missing_classes=dict(missing),
        unreadable=unreadable,
    )
