"""Reading and writing the model folder."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from speciesid.errors import ModelError, some, writing
from speciesid.files import sibling
from speciesid.models import hub
from speciesid.models.cache import file_sha256
from speciesid.models.config import FORMAT_VERSION, ModelConfig
from speciesid.models.head import Head
from speciesid.taxonomy.names import ranked
from speciesid.taxonomy.taxon import DECLINED

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
NETWORK_PREFIX = "network."
# A model that replaces another is assembled in the first of these subfolders. Renaming that to the
# second makes it the folder's model in one step, and its files then move up one by one.
_STAGED, _COMMITTED = ".staged", ".committed"


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    heads: tuple[Head, ...]
    """The main one, any of the early exit, and those of the ensemble."""
    network_file: Path | None
    """Holds the network's tensors. None when the backbone is the Hub's file, unchanged."""
    name: str = ""
    digest: str = ""
    """Of its config.json, which holds the hash of its weights."""
    folder: Path | None = None
    scope: tuple[str, ...] | None = None
    """What its task says of the classes that it chooses among."""

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Stated with every result."""
        config = self.config
        if self.scope is not None:
            return *config.notes, *self.scope
        count = sum(taxon.basis != DECLINED for taxon in config.taxa)
        notes = [f"It chose among {count:,} classes, and may give their names to others like them."]
        taught = set(self.head.exemplars.classes.tolist() if self.head.exemplars else ())
        if config.prompts and not config.training.field_images and len(taught) < len(config.taxa):
            which = f"{len(config.taxa) - len(taught):,} of them were" if taught else "They were"
            notes.append(f"{which} learnt from names alone, and their accuracy is unmeasured.")
        return *config.notes, *notes

    @property
    def head(self) -> Head:
        return self.heads[0]

    @property
    def version(self) -> str:
        """What results and exports call it."""
        return f"{self.name}@{self.digest[:12]}"

    def changed(self, **config: Any) -> "Model":
        return replace(self, config=replace(self.config, **config))

    def with_facts(self, **facts: Any) -> "Model":
        return self.changed(training=msgspec.structs.replace(self.config.training, **facts))


def model_file(folder: Path, name: str) -> Path:
    """Where one of a model's three files lies, even if its writer was killed halfway."""
    return pending if (pending := folder / _COMMITTED / name).exists() else folder / name


def has_model(folder: Path) -> bool:
    return model_file(folder, CONFIG).exists()


def digest_of(folder: Path) -> str:
    return file_sha256(model_file(folder, CONFIG))


def read_model(folder: Path) -> Model:
    if not folder.is_dir():
        raise ModelError(
            f"There is no model folder at {folder}. Give the folder that "
            "`speciesid finetune --out` wrote, or hf:owner/name."
        )
    weights = model_file(folder, WEIGHTS)
    if not has_model(folder) and not weights.exists():
        raise ModelError(
            f"{folder} is not a model folder: it has no {CONFIG}. "
            "To make a model from photos, run `speciesid finetune`."
        )
    config, digest = _read_config(folder)
    try:
        with safe_open(weights, "np") as file:
            names = file.keys()
            heads = {n: file.get_tensor(n) for n in names if not n.startswith(NETWORK_PREFIX)}
        # Checked after reading, so that a file which is replaced meanwhile does not pass.
        if file_sha256(weights) != config.weights_sha256:
            raise _damaged(folder, f"{WEIGHTS} does not match its hash in {CONFIG}")
        return Model(
            config,
            tuple(_read_head(heads, name, config) for name in config.head_names()),
            weights.absolute() if len(heads) < len(names) else None,
            folder.resolve().name,
            digest,
            folder.absolute(),
        )
    except (KeyError, OSError, SafetensorError, ValueError) as error:
        raise _damaged(folder, f"{WEIGHTS}: {getattr(error, 'strerror', error)}") from error


def read_network_file(path: Path, sha256: str | None) -> bytes:
    """A network is read when it is first needed, which may be long after its head was."""
    with suppress(FileNotFoundError):
        if hashlib.sha256(contents := path.read_bytes()).hexdigest() == sha256:
            return contents
    raise ModelError(
        f"The model at {path.parent} was replaced or removed after it was loaded. Load it again."
    )


def read_hub_model(reference: str) -> Model:
    weights = hub.parse_reference(reference)
    path, pinned = hub.fetch(replace(weights, filename=CONFIG))
    _read_config(path.parent)  # Refuse a foreign repository before its weights are downloaded.
    hub.fetch(replace(weights, revision=pinned.revision))
    return replace(read_model(path.parent), name=f"{hub.PREFIX}{weights.repo}")


@contextmanager
def claiming(folder: Path, overwrite: bool) -> Iterator[None]:
    """Keep other runs from `folder`, and raise unless a model there destroys nothing unasked."""
    from filelock import FileLock, Timeout

    check_destination(folder, overwrite)
    real = folder.resolve()
    lock = FileLock(path := real.with_name(f".{real.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise ModelError(f"Another run is making a model for {folder}.") from error
    except OSError as error:
        raise ModelError(f"Cannot write a model to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows keeps an open file.
            path.unlink()
        lock.release()


def check_destination(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise ModelError(f"{folder} is a file. A model needs a new or empty folder.")
    names = {path.name for path in folder.glob("*")} - {".DS_Store", _STAGED, _COMMITTED}
    is_model = has_model(folder) and model_file(folder, WEIGHTS).exists()
    if others := names - ({CONFIG, WEIGHTS, CARD} if is_model else set()):
        raise ModelError(
            f"{folder} holds files that are not a model's ({some(sorted(others))}). "
            "Choose a new or empty folder."
        )
    if is_model and not overwrite:
        raise ModelError(f"{folder} already holds a model. Pass --overwrite to replace it.")


def model_files(model: Model, card: str) -> dict[str, bytes]:
    tensors = {}
    if model.network_file:
        tensors = load(read_network_file(model.network_file, model.config.weights_sha256))
    for name, head in zip(model.config.head_names(), model.heads, strict=True):
        tensors |= head.tensors(name)
    weights = save({name: np.asarray(tensor, order="C") for name, tensor in tensors.items()})
    config = replace(model.config, weights_sha256=hashlib.sha256(weights).hexdigest())
    return {
        WEIGHTS: weights,
        CONFIG: _config_text(config),
        CARD: card.encode(),
    }


def _config_text(config: ModelConfig) -> bytes:
    """Thousands of taxa stay small and readable with a line each, and no empty fields."""
    start = msgspec.json.format(msgspec.json.encode(replace(config, taxa=())), indent=1)
    taxa = (msgspec.json.encode({k: v for k, v in vars(t).items() if v}) for t in config.taxa)
    return start.removesuffix(b"]\n}") + b"\n" + b",\n".join(taxa) + b"\n]}\n"


def write_model(folder: Path, files: dict[str, bytes], overwrite: bool = False) -> None:
    """Whenever this is stopped, the folder holds the old model or the new one."""
    check_destination(folder, overwrite)
    replacing = (folder := folder.resolve()).exists()
    new = folder / _STAGED if replacing else sibling(folder, "partial")
    with writing(folder):
        _move_up(folder)
        try:
            shutil.rmtree(new, ignore_errors=True)
            new.mkdir(parents=True)
            for name, contents in files.items():
                with (new / name).open("wb") as file:
                    file.write(contents)
                    file.flush()
                    os.fsync(file.fileno())
            new.rename(folder / _COMMITTED if replacing else folder)
        finally:
            shutil.rmtree(new, ignore_errors=True)
            _move_up(folder)


def _move_up(folder: Path) -> None:
    if (committed := folder / _COMMITTED).exists():
        for path in list(committed.iterdir()):
            path.replace(folder / path.name)
        committed.rmdir()


def _read_config(folder: Path) -> tuple[ModelConfig, str]:
    """The config, and the hash of its file."""
    try:
        contents = model_file(folder, CONFIG).read_bytes()
        raw = msgspec.json.decode(contents.decode("utf-8-sig"), type=dict)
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
        config = msgspec.convert(raw, ModelConfig)
        taxa = tuple(ranked(t) if t.rank == "unranked" else t for t in config.taxa)
        return replace(config, taxa=taxa), hashlib.sha256(contents).hexdigest()
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        raise _damaged(folder, f"{CONFIG}: {getattr(error, 'strerror', error)}") from error


def _read_head(tensors: dict[str, Any], name: str, config: ModelConfig) -> Head:
    head = Head.of(tensors, name)
    weight, bias = head.weight, head.bias
    if weight.ndim != 2 or bias.shape != (len(weight),) or len(weight) != len(config.taxa):
        raise ValueError(f"it has {len(weight)} classes, but {CONFIG} lists {len(config.taxa)}")
    return head


def _damaged(folder: Path, detail: str) -> ModelError:
    return ModelError(
        f"The model at {folder} is damaged ({detail}). Copy or download it again, "
        "or rebuild it with `speciesid finetune`."
    )
