"""Teaching a model more without its training photos: new classes, and its own from new photos."""

from collections import Counter
from dataclasses import replace

import numpy as np

from speciesid.data.audit import TrainingSet
from speciesid.data.features import extract_features, vanished, with_views
from speciesid.data.splits import FOLDS, assign_folds
from speciesid.engines import Embedder, choose_device
from speciesid.models.blueprint import Member, members_of
from speciesid.models.config import FORMAT_VERSION, Score
from speciesid.models.folder import Model
from speciesid.models.head import Head
from speciesid.models.vectors import Floats, Labels
from speciesid.pipeline import Options, Pipeline
from speciesid.progress import track
from speciesid.records import Observation
from speciesid.training.calibration import rarity_bias
from speciesid.training.exemplars import with_photos
from speciesid.training.name_head import Labelled, kin_of

# A share of the area. A close-up that is cropped any less loses more than it gains.
_SMALL_VIEW = 0.4
# Real photos stray further than stand-ins do. With five photos to go by, a taught class must stay
# behind nearly all stand-ins of another by this share of their lead over the average class.
_CLEARANCE, _NEARLY_ALL = 0.29, 0.95
# An old class is at risk if the model took this share of a taught class's photos for it.
_TAKEN = 0.3


def taught(data: TrainingSet, base: Model, device: str) -> tuple[Model, dict[str, str]]:
    """With the old classes that may now lose photos, and why."""
    config, members = base.config, members_of(base)
    known = {taxon.label: position for position, taxon in enumerate(config.taxa)}
    added = tuple(taxon for taxon in data.taxa if taxon.label not in known)
    taxa = config.taxa + added
    positions = known | {taxon.label: len(known) + i for i, taxon in enumerate(added)}
    truth = np.array([positions[taxon.label] for taxon in data.taxa])[data.labels]
    # When small, field photos all look alike, so a class learnt from some would claim the rest.
    early_exit = config.glance and replace(
        config.glance, classes=config.glance.classes or len(known)
    )
    if early_exit and len(added) < len(data.taxa):  # It would give the old answers as before.
        early_exit, members = None, [members[0], *members[2:]]
    views, device = _views(data, base, device), choose_device(device, len(truth))
    embedded = (extract_features(views, Embedder(member.blueprint, device)) for member in members)
    photos = [Labelled(each.features, truth, data.groups) for each in embedded]
    # Whoever teaches a few of a measured model's classes expects to see those.
    untaught = 0 if config.training.field_images else 1 - len(data.taxa) / len(taxa)

    def grown(member: Member, photos: Labelled) -> Head:
        if config.prompts:
            return with_photos(member.head, photos, kin_of(taxa), untaught)
        return _refitted(member, photos)

    folds, hits = assign_folds(truth, data.groups, FOLDS), []
    for out in (folds == fold for fold in np.unique(folds[folds >= 0])):
        logits = grown(members[0], photos[0].only(~out)).logits(photos[0].features[out])
        hits += (logits.argmax(axis=1) == truth[out]).tolist()
    method = data.describe("Cross-validation of the taught classes alone")
    score = Score(method=method, accuracy=float(np.mean(hits)), images=len(hits)) if hits else None
    model = Model(
        replace(config, format_version=FORMAT_VERSION, taxa=taxa, glance=early_exit),
        tuple(map(grown, members, photos)),
        base.network_file,
    ).with_facts(
        images=config.training.images + len(truth),
        added=tuple(dict.fromkeys((*config.training.added, *data.classes))),
        held_out=score,
        # These were of another head.
        test=None,
        reasons=(),
    )
    at_risk, before = dict[str, str](), base.head.logits(photos[0].features).argmax(axis=1)
    for (own, other), count in Counter(
        zip(truth.tolist(), before.tolist(), strict=True)
    ).most_common():
        if other not in truth and count >= _TAKEN * (total := (truth == own).sum()):
            why = f"{count} of the {total} photos of {taxa[own].name} were taken for it"
            at_risk.setdefault(taxa[other].name, why)
    return model, at_risk


def _refitted(member: Member, photos: Labelled) -> Head:
    old, counts = member.head, np.bincount(photos.truth)
    assert old.covariance
    bias = rarity_bias(counts[len(old.weight) :], member.calibration)
    new, classes = old.with_classes(photos.features, photos.truth, bias), np.flatnonzero(counts)
    stand_ins, labels = old.stand_ins(photos.features)
    others = ~np.isin(labels, classes)
    if not others.any():
        return new
    before, after = old.logits(stand_ins[others]), new.logits(stand_ins[others])
    own = before[np.arange(len(before)), labels[others]]
    lead, bias = np.mean(own - before.mean(axis=1)), new.bias.copy()
    for position in classes:
        clearance = _CLEARANCE * lead * (5 / max(5, counts[position])) ** 0.25
        reach = _reach(after[:, position] - own, labels[others]) + clearance
        if position < len(old.weight):  # It may stay as close as it was.
            reach -= max(0, _reach(before[:, position] - own, labels[others]) + clearance)
        bias[position] -= max(0, reach)
    return replace(new, bias=bias)


def _reach(gaps: Floats, labels: Labels) -> float:
    """How close a class comes to winning the stand-ins of the class that is nearest to it."""
    by_class = gaps.reshape(len(np.unique(labels)), -1)
    return float(np.quantile(by_class, _NEARLY_ALL, axis=1).max())


def _views(data: TrainingSet, base: Model, device: str) -> dict[str, Observation]:
    """Each photo, cropped if its subject is small: a whole frame would teach the scenery."""
    if base.config.locator:
        return with_views(data.photos, base.config.locator, device)
    scored = Pipeline(base, device).score(
        data.photos.values(), Options(threshold=1), len(data.photos)
    )
    views = {}
    for each, (key, photo) in zip(
        track(scored, len(data.photos), "Finding subjects"), data.photos.items(), strict=True
    ):
        if each.error:
            raise vanished(each.source, each.error)
        if not photo.box and each.view.width * each.view.height < _SMALL_VIEW:
            key, photo = f"{key} {each.view}", replace(photo, view=each.view)
        views[key] = photo
    return views
