"""A run's state after its last whole epoch, in one safetensors file."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from speciesid.errors import ModelError, some
from speciesid.extend.recipe import Recipe
from speciesid.store.atomic import atomic_file
from speciesid.training.resuming import COPIES_KEY
from speciesid.training.schedule import Progress

FORMAT_VERSION = 1

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    data: str
    """A hash of the photos, their labels and their split."""
    recipe: Recipe
    coarse_split: bool = False

    def read(self) -> tuple[Progress, dict[str, Tensors]] | None:
        if not self.path.exists():
            return None
        try:
            with safe_open(self.path, "pt") as file:
                facts = file.metadata() or {}
                if int(facts["format_version"]) > FORMAT_VERSION:
                    raise ModelError(
                        f"{self.path} is from a newer speciesid. Upgrade to resume it."
                    )
                # Compared as recipes, so that a key added later with a default changes nothing.
                recipe = msgspec.json.decode(facts["recipe"], type=Recipe)
                recipe = replace(recipe, description=self.recipe.description)
                changed = [k for k, v in asdict(self.recipe).items() if asdict(recipe)[k] != v]
                changed += ["photos or split"] if facts["data"] != self.data else []
                if changed:
                    raise ModelError(
                        f"{self.path} holds an unfinished run that differs in {some(changed)}. "
                        "Run the command that made it, or delete it to start again."
                    )
                groups: dict[str, Tensors] = {}
                for key in file.keys():  # noqa: SIM118
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
                return msgspec.json.decode(facts["progress"], type=Progress), groups
        except (KeyError, ValueError, SafetensorError, msgspec.MsgspecError) as error:
            raise ModelError(f"{self.path} is damaged. Delete it to start again.") from error

    def write(self, progress: Progress, groups: dict[str, Tensors]) -> None:
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        facts = {
            "format_version": str(FORMAT_VERSION),
            "data": self.data,
            "recipe": msgspec.json.encode(self.recipe).decode(),
            "progress": msgspec.json.encode(progress).decode(),
        }
        facts |= {} if self.coarse_split else {COPIES_KEY: "detail"}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(self.path) as file:
            file.write(save(tensors, facts))
