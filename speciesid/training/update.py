"""Adding classes to a model without its training photos. Its own classes' rows do not change."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from speciesid.data.audit import TrainingSet
from speciesid.data.features import of_every_photo, subject_features, vanished
from speciesid.data.splits import FOLDS, assign_folds
from speciesid.engines import Embedder, choose_device
from speciesid.models.blueprint import Member, members_of
from speciesid.models.config import Score
from speciesid.models.folder import Model
from speciesid.models.head import Floats, Head
from speciesid.pipeline import Options, Pipeline
from speciesid.progress import track
from speciesid.records import Observation
from speciesid.training.calibration import rarity_bias
from speciesid.training.exemplars import with_photos
from speciesid.training.name_head import Labelled, kin_of

# A share of the area. A close-up that is cropped any less loses more than it gains.
_SMALL_VIEW = 0.4


def add_classes(data: TrainingSet, base: Model, device: str) -> Model:
    config, labels, members = base.config, data.labels, members_of(base)
    if config.locator:
        features = [subject_features(data.photos, Pipeline(base, device))]
    else:
        views = list(_views(data, Pipeline(base, device)))
        device = choose_device(device, len(views))
        features = [_features(views, Embedder(member.blueprint, device)) for member in members]

    def grown(member: Member, photos: Labelled) -> Head:
        if config.prompts:
            kin = kin_of(config.taxa + data.taxa)
            return with_photos(
                member.head, replace(photos, truth=photos.truth + len(config.taxa)), kin
            )
        bias = rarity_bias(np.bincount(photos.truth), member.calibration)
        return member.head.with_classes(photos.features, photos.truth, bias)

    heads = tuple(
        grown(m, Labelled(each, labels, data.groups))
        for m, each in zip(members, features, strict=True)
    )
    folds, hits = assign_folds(labels, data.groups, FOLDS), []
    for out in (folds == fold for fold in np.unique(folds[folds >= 0])):
        trial = grown(members[0], Labelled(features[0], labels, data.groups).only(~out))
        answers = trial.logits(features[0][out]).argmax(axis=1) - len(config.taxa)
        hits += (answers == labels[out]).tolist()
    method = "Cross-validation of the added classes"
    score = Score(method=method, accuracy=float(np.mean(hits)), images=len(hits)) if hits else None
    # When small, field photos all look alike, so a class learnt from some would claim the rest.
    early_exit = config.glance and replace(
        config.glance, classes=config.glance.classes or len(config.taxa)
    )
    model = Model(
        replace(config, taxa=config.taxa + data.taxa, glance=early_exit), heads, base.network_file
    )
    return model.with_facts(
        images=config.training.images + len(labels),
        added=(*config.training.added, *data.classes),
        held_out=score,
        # These were of a model with fewer classes.
        test=None,
        reasons=(),
    )


def _views(data: TrainingSet, pipeline: Pipeline) -> Iterator[Observation]:
    """Each photo, cropped if its subject is small: a whole frame would teach the scenery."""
    photos = list(map(Observation, data.photos.values()))
    scored = pipeline.score(photos, Options(threshold=1), len(photos))
    for each in track(scored, len(photos), "Finding subjects"):
        if each.error:
            raise vanished(each.source, each.error)
        is_small = each.view.width * each.view.height < _SMALL_VIEW
        yield Observation(each.source, box=each.view if is_small else None)


def _features(views: list[Observation], embedder: Embedder) -> Floats:
    size, batch = embedder.blueprint.size, embedder.engine.batch_size
    title = f"Features from {embedder.blueprint.architecture.backbone.name}"
    return np.stack(
        list(of_every_photo(lambda x: embedder.embed(x).features, views, size, batch, title))
    )
