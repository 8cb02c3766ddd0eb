"""A look at every photo before training: what is unreadable, repeated, or would leak."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from speciesid.data import duplicates
from speciesid.data.features import cached_vectors
from speciesid.data.findings import Finding, report
from speciesid.data.occasions import by_occasion
from speciesid.data.sample import Sample
from speciesid.data.splits import connected, groups_a_class, hold_out, sharing_a_key
from speciesid.errors import DataError, ImageError
from speciesid.media.box import Box
from speciesid.media.formats import open_file, reason
from speciesid.media.prefetch import map_ahead
from speciesid.models.config import Architecture
from speciesid.models.vectors import Labels
from speciesid.plugin.contracts import Measurement
from speciesid.progress import log, track
from speciesid.records import Observation
from speciesid.taxonomy.taxon import Taxon

# With this share of the photos in scenes that many others show too, the cameras are fixed.
_IN_SHARED_SCENES = 0.15


@dataclass(frozen=True)
class TrainingSet:
    """The photos to learn from, in order of content so that renaming files changes nothing."""

    photos: dict[str, Observation]
    """By the file's SHA-256, followed by any box or view."""
    classes: list[str]
    labels: Labels
    groups: Labels
    """Equal for near-duplicates and for photos of one declared group."""
    given_valid: NDArray[np.bool_]
    test: list[Sample]
    unreadable: dict[Path, str]
    findings: list[Finding]
    can_hold_out: bool = True
    taxa: tuple[Taxon, ...] = ()
    """One for each of `classes`."""
    notes: tuple[str, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    kept_together: str | None = None
    """What the groups are, if they were found from cameras, times or scenes."""
    locator: Architecture | None = None
    """What must find the subject in prediction, because the photos are cropped."""
    field: tuple[Sample, ...] = ()
    """Photos that fit the thresholds, and nothing else."""

    def validation(self, share: float) -> NDArray[np.bool_]:
        """The data's own validation photos, or else a share of all."""
        if self.given_valid.any():
            return self.given_valid
        if self.kept_together and share:  # A class may have too few groups for so small a share.
            counts = groups_a_class(self.labels, self.groups)
            share = max(share, 1 / float(np.median(counts)))
        return hold_out(self.labels, self.groups, share if self.can_hold_out else 0)

    def describe(self, method: str) -> str:
        """A way of holding out, with how the split was made."""
        if self.kept_together:
            return f"{method}, with whole {self.kept_together} held out"
        if len(set(self.groups.tolist())) < len(self.groups):
            return f"{method}, at random but with copies and groups kept together"
        return f"{method}, at random"

    def only(self, rows: NDArray[np.bool_]) -> "TrainingSet":
        """Classes that lose all their photos are dropped."""
        kept, labels = np.unique(self.labels[rows], return_inverse=True)
        return replace(
            self,
            photos=dict(compress(self.photos.items(), rows)),
            classes=[self.classes[position] for position in kept],
            taxa=tuple(self.taxa[position] for position in kept if self.taxa),
            labels=labels,
            groups=self.groups[rows],
            given_valid=self.given_valid[rows],
        )

    def with_test_share(self, share: float) -> "TrainingSet":
        held = hold_out(self.labels, self.groups, share)
        rows = compress(zip(self.photos.values(), self.labels, strict=True), held)
        test = [Sample(cast(Path, e.source), self.classes[c], "test", box=e.box) for e, c in rows]
        return replace(self.only(~held), test=test)


_NONE = np.zeros(0, int)
NO_PHOTOS = TrainingSet({}, [], _NONE, _NONE, _NONE > 0, [], {}, [])


def audit(samples: Sequence[Sample], extending: bool = False, coarse: bool = False) -> TrainingSet:
    """With `coarse`, it splits as version 0.3.0 did, by close thumbnails alone."""
    unreadable: dict[Path, str] = {}
    copies = _by_content(samples, unreadable)
    paths = {digest: Observation(same[0].path) for digest, same in copies.items()}
    failed: dict[str, str] = {}
    small = cached_vectors(
        paths, "thumbnail", duplicates.SIZE, 16, duplicates.thumbnails, "Checking", failed
    )
    unreadable |= {sample.path: why for d, why in failed.items() for sample in copies[d]}
    digests = sorted(small)
    alike = duplicates.similar_pairs(np.stack([small[d] for d in digests])) if small else []
    close = [(pair.one, pair.other) for pair in alike if pair.is_close]
    pairs = close if coarse else _copies(alike, digests, paths)
    contents = [copies[digest] for digest in digests]

    findings = [Finding("Unreadable", str(path), why) for path, why in unreadable.items()]
    kept = _without_misleading_copies(contents, pairs, findings)
    counts = Counter(sample.label for _, sample in kept)
    test = [sample for sample in samples if sample.split == "test"]
    _report(samples, counts, test, findings)
    if sum(count >= 2 for count in counts.values()) < (1 if extending else 2):
        needed = "a class with two different, readable photos"
        if not extending:
            needed = "at least two classes with two different, readable photos each"
        raise DataError(f"Training needs {needed}, outside any test split.")
    classes = sorted(counts)
    positions = {label: position for position, label in enumerate(classes)}
    labels = np.array([positions[sample.label] for _, sample in kept])
    groups = _groups(contents, sorted({(min(p), max(p)) for p in close + pairs}))[
        [i for i, _ in kept]
    ]
    valid = np.array([sample.split == "valid" for _, sample in kept])
    # A validation photo is learnt from instead if it has kin in training, or its class needs it.
    if moved := int((shared := valid & np.isin(groups, groups[~valid])).sum()):
        log.warning(
            f"Validation photos moved to training, to join their group or duplicate: {moved}."
        )
    valid &= ~shared
    valid &= ~np.isin(groups, groups[~np.isin(labels, labels[~valid])])
    photos = {digests[i] + (f" {s.box}" if s.box else ""): s.observation for i, s in kept}
    data = TrainingSet(photos, classes, labels, groups, valid, test, unreadable, findings)
    if coarse:
        return data
    crowded = {i for pair in alike if pair.in_crowd for i in pair[:2]}
    is_fixed_camera = len(crowded) >= _IN_SHARED_SCENES * len(digests)
    # Frames that only look alike would chain all the occasions of a fixed camera into one.
    exact = _groups(contents, pairs)[[i for i, _ in kept]]
    found = by_occasion([sample for _, sample in kept], labels, exact, is_fixed_camera)
    return replace(data, **found._asdict()) if found.kept_together else data


def _copies(
    alike: list[duplicates.Likeness], digests: list[str], paths: dict[str, Observation]
) -> list[tuple[int, int]]:
    wanted = {digests[i]: paths[digests[i]] for pair in alike for i in pair[:2]}
    if not wanted:
        return []
    size, run = duplicates.DETAIL_SIZE, duplicates.details
    details = cached_vectors(wanted, "details", size, 16, run, "Comparing", {})
    rows = {i: details[digest] for i, digest in enumerate(digests) if digest in details}
    readable = (pair for pair in alike if pair.one in rows and pair.other in rows)
    return [p[:2] for p in readable if duplicates.is_copy(p, rows[p.one], rows[p.other])]


def _by_content(samples: Sequence[Sample], unreadable: dict[Path, str]) -> dict[str, list[Sample]]:
    copies: dict[str, list[Sample]] = defaultdict(list)
    digests = track(map_ahead(_digest, samples), len(samples), "Reading")
    for digest, sample in zip(digests, samples, strict=True):
        if isinstance(digest, str):
            copies[digest].append(sample)
        else:
            unreadable[sample.path] = reason(digest)
    return copies


def _digest(sample: Sample) -> str | Exception:
    try:
        with open_file(sample.path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError, ImageError) as error:
        return error


def _without_misleading_copies(
    contents: list[list[Sample]], pairs: list[tuple[int, int]], findings: list[Finding]
) -> list[tuple[int, Sample]]:
    tested = {i for i, same in enumerate(contents) if any(s.split == "test" for s in same)}
    leaking = tested | {i for pair in pairs if tested.intersection(pair) for i in pair}
    by_box: dict[tuple[int, Box | None], list[Sample]] = defaultdict(list)
    for i, same in enumerate(contents):
        for sample in same:
            by_box[i, sample.box].append(sample)
    kept = []
    for (i, _), same in by_box.items():
        training = [sample for sample in same if sample.split != "test"]
        if i in leaking:
            why = "copies or near-copies of test photos"
        elif len({sample.label for sample in same}) > 1:
            why = "photos filed under two classes"
        else:
            kept.append((i, training.pop(0)))
            why = "repeated photos"
        findings += [Finding(f"Left out {why}", str(sample.path)) for sample in training]
    for a, b in ((contents[a][0], contents[b][0]) for a, b in pairs):
        where = " under two labels" * (a.label != b.label) + " in two splits" * (a.split != b.split)
        findings.append(Finding(f"Near-duplicates{where}", str(a.path), str(b.path)))
    return kept


def _groups(contents: list[list[Sample]], pairs: list[tuple[int, int]]) -> Labels:
    declared = ((i, s.group) for i, same in enumerate(contents) for s in same if s.group)
    return connected(len(contents), pairs + sharing_a_key(declared))


def _report(
    samples: Sequence[Sample], counts: Counter[str], test: list[Sample], findings: list[Finding]
) -> None:
    tested = Counter(sample.label for sample in test)
    log.info(
        f"{counts.total():,} photos of {len(counts)} classes to learn from, {len(test):,} to test."
    )
    rarest = sorted(counts, key=lambda label: (counts[label], label))
    for label in rarest[:20]:
        log.info(f"  {counts[label]:5}  {label}" + (f" (+ {tested[label]} test)" if test else ""))
    if rest := rarest[20:]:
        log.info(f"  and {len(rest)} classes of {counts[rest[0]]} to {counts[rest[-1]]} photos")
    learning = [sample for sample in samples if sample.split != "test"]
    shared = {s.group for s in learning if s.group} & {sample.group for sample in test}
    for title, names in {
        "Left out classes with no usable photo": {s.label for s in learning} - counts.keys(),
        "Classes with one photo, which cannot be checked": {c for c in counts if counts[c] == 1},
        "Groups that your split puts in both training and test, which flatters the score": shared,
    }.items():
        findings += [Finding(title, name) for name in names]
    report(findings)
