"""Reading and writing the model folder."""

import hashlib
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from speciesid.errors import ModelError, some
from speciesid.store import hub
from speciesid.store.atomic import atomic_file, sibling
from speciesid.store.cache import file_sha256
from speciesid.store.classifier import Classifier
from speciesid.store.config import FORMAT_VERSION, ModelConfig

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
NETWORK_PREFIX = "network."


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    classifiers: dict[str, Classifier]
    """By `config.classifier_names()`."""
    network_file: Path | None
    """Holds the network's tensors. None when the backbone is the Hub's file, unchanged."""
    name: str = ""
    digest: str = ""
    """Of its config.json, which holds the hash of its weights."""
    folder: Path | None = None

    @property
    def classifier(self) -> Classifier:
        return self.classifiers["classifier"]

    @property
    def version(self) -> str:
        """What results and exports call it."""
        return f"{self.name}@{self.digest[:12]}"

    def changed(self, **config: Any) -> "Model":
        return replace(self, config=replace(self.config, **config))


def read_model(folder: Path) -> Model:
    if not folder.is_dir():
        raise ModelError(
            f"There is no model folder at {folder}. Give the folder that "
            "`speciesid finetune --out` wrote, or hf:owner/name."
        )
    if not (folder / CONFIG).exists() and not (folder / WEIGHTS).exists():
        raise ModelError(
            f"{folder} is not a model folder: it has no {CONFIG}. "
            "To make a model from photos, run `speciesid finetune`."
        )
    config = _read_config(folder)
    try:
        if file_sha256(folder / WEIGHTS) != config.weights_sha256:
            raise _damaged(folder, f"{WEIGHTS} does not match its hash in {CONFIG}")
        with safe_open(folder / WEIGHTS, "np") as file:
            names = file.keys()
            heads = {n: file.get_tensor(n) for n in names if not n.startswith(NETWORK_PREFIX)}
        return Model(
            config,
            {name: _read_classifier(heads, name, config) for name in config.classifier_names()},
            folder.absolute() / WEIGHTS if len(heads) < len(names) else None,
            folder.resolve().name,
            file_sha256(folder / CONFIG),
            folder.absolute(),
        )
    except (KeyError, OSError, SafetensorError, ValueError) as error:
        raise _damaged(folder, f"{WEIGHTS}: {getattr(error, 'strerror', error)}") from error


def read_hub_model(reference: str) -> Model:
    weights = hub.parse_reference(reference)
    path, pinned = hub.fetch(replace(weights, filename=CONFIG))
    _read_config(path.parent)  # Refuse a foreign repository before its weights are downloaded.
    hub.fetch(replace(weights, revision=pinned.revision))
    return replace(read_model(path.parent), name=f"{hub.PREFIX}{weights.repo}")


def check_destination(folder: Path, overwrite: bool) -> None:
    """Raise unless writing a model to `folder` destroys nothing unasked."""
    if folder.exists() and not folder.is_dir():
        raise ModelError(f"{folder} is a file. A model needs a new or empty folder.")
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    names.discard(".DS_Store")
    is_model = {CONFIG, WEIGHTS} <= names
    if others := names - ({CONFIG, WEIGHTS, CARD} if is_model else set()):
        raise ModelError(
            f"{folder} holds files that are not a model's ({some(sorted(others))}). "
            "Choose a new or empty folder."
        )
    if is_model and not overwrite:
        raise ModelError(f"{folder} already holds a model. Pass --overwrite to replace it.")
    # Find out now, not after training, whether the folder can be written.
    above = next(parent for parent in folder.resolve().parents if parent.exists())
    probe = sibling(above / folder.name, "partial")
    try:
        probe.mkdir()
        probe.rmdir()
    except OSError as error:
        raise ModelError(f"Cannot write a model to {folder}: {error.strerror}.") from error


def write_model(folder: Path, model: Model, card: str, overwrite: bool = False) -> None:
    """Assemble the model beside `folder`, then rename it into place."""
    check_destination(folder, overwrite)
    folder = folder.resolve()
    tensors = load_file(model.network_file) if model.network_file else {}
    for name, classifier in model.classifiers.items():
        tensors |= classifier.tensors(name)
    weights = save({name: np.asarray(tensor, order="C") for name, tensor in tensors.items()})
    config = replace(model.config, weights_sha256=hashlib.sha256(weights).hexdigest())
    files = {
        WEIGHTS: weights,
        CONFIG: msgspec.json.format(msgspec.json.encode(config), indent=1) + b"\n",
        CARD: card.encode(),
    }
    new, old = sibling(folder, "partial"), sibling(folder, "replaced")
    try:
        new.mkdir(parents=True)
        for name, contents in files.items():
            with atomic_file(new / name) as file:
                file.write(contents)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(new, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)


def _read_config(folder: Path) -> ModelConfig:
    try:
        raw = msgspec.json.decode((folder / CONFIG).read_text("utf-8-sig"), type=dict)
        version = raw.get("format_version")
        if not isinstance(version, int) or version < 1:
            raise ModelError(
                f"{folder} is not a speciesid model: its {CONFIG} has no format_version. To "
                "train on a timm model, give it to `speciesid finetune --backbone`."
            )
        if version > FORMAT_VERSION:
            raise ModelError(
                f"{folder} is in model format {version}, newer than this speciesid reads "
                f"({FORMAT_VERSION}). Upgrade speciesid to use it."
            )
        return msgspec.convert(raw, ModelConfig)
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        raise _damaged(folder, f"{CONFIG}: {getattr(error, 'strerror', error)}") from error


def _read_classifier(tensors: dict[str, Any], name: str, config: ModelConfig) -> Classifier:
    classifier = Classifier.of(tensors, name)
    weight, bias = classifier.weight, classifier.bias
    if weight.ndim != 2 or bias.shape != (len(weight),) or len(weight) != len(config.taxa):
        raise ValueError(f"it has {len(weight)} classes, but {CONFIG} lists {len(config.taxa)}")
    return classifier


def _damaged(folder: Path, detail: str) -> ModelError:
    return ModelError(
        f"The model at {folder} is damaged ({detail}). Copy or download it again, "
        "or rebuild it with `speciesid finetune`."
    )
