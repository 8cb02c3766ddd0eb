"""The stock backbones, recipes, detector, priors and formats, supplied through the public hooks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from speciesid.builtin import detr, open_clip, siglip, timm_models, torchvision_models, transformers
from speciesid.plugin.contracts import Attention, Backbone, BuildArgs, Detector, Format, Prior
from speciesid.plugin.hooks import hookimpl
from speciesid.plugin.recipe import Phase, Recipe

if TYPE_CHECKING:
    from torch import nn


def _remove(channels: int, block: "nn.Module", options: Mapping[str, Any]) -> "nn.Module":
    from torch import nn

    return nn.Identity()


SQUEEZE_EXCITATION = Attention(
    name="se",
    description="The backbone's own squeeze-excitation blocks.",
    build=lambda channels, block, options: block,
)
NONE = Attention(name="none", description="No attention blocks.", build=_remove, needs_blocks=False)


def _join(args: BuildArgs) -> "nn.Module":
    from speciesid.builtin.joined import Joined

    return Joined(transformers.BASE, siglip.BASE, args)


JOINED = replace(
    transformers.BASE,
    name="dinov2-b+siglip2-b",
    description="The features of DINOv2-B and SigLIP 2, joined.",
    build=_join,
    locate=None,
)
_B0 = timm_models.EFFICIENTNET_B0.name
QUICK = Recipe(
    name="quick",
    description="A cross-validated head on the frozen backbone that does best on a sample.",
    backbone=_B0,
    candidates=(_B0, transformers.SMALL.name, transformers.BASE.name),
    crop="try",
)
FINETUNE = Recipe(
    name="finetune",
    description="Trains all but the backbone's first layers, which cost the most time.",
    backbone=_B0,
    dropout=(0.2,),
    label_smoothing=0.1,
    augmentations={
        "crop": 0.65,
        "rotate": 45,
        "flip_horizontal": 0.5,
        "brightness": 0.2,
        "contrast": 0.2,
        "saturation": 0.2,
    },
    batch_size=16,
    phases=(Phase(epochs=16, weight_decay=0.05, schedule="cosine", warmup=0.1, freeze_first=0.31),),
)
AUTO = replace(
    FINETUNE,
    name="auto",
    description="Tries each candidate frozen, fine-tunes the best if that pays, keeps the winner.",
    candidates=(_B0, transformers.SMALL.name),
    frozen_candidates=(transformers.BASE.name, siglip.BASE.name, JOINED.name),
    crop="try",
    minutes=9.5,
    phases=(replace(FINETUNE.phases[0], epochs=11, small_first=0.7),),
)


@hookimpl
def speciesid_backbones() -> Iterator[Backbone]:
    yield from (transformers.SMALL, transformers.BASE, transformers.VIT, siglip.BASE, JOINED)
    yield timm_models.EFFICIENTNET_B0


@hookimpl
def speciesid_find_backbone(name: str) -> Backbone | None:
    if name == detr.NETWORK.name:  # Unlisted, since its outputs are no features to learn from.
        return detr.NETWORK
    if name.startswith(torchvision_models.PREFIX):
        return torchvision_models.find(name)
    if name in (open_clip.NAME, *open_clip.REPOSITORIES) or name.startswith(open_clip.PREFIX):
        return open_clip.find(name)
    return timm_models.find(name)


@hookimpl
def speciesid_attention() -> Iterator[Attention]:
    yield SQUEEZE_EXCITATION
    yield NONE


@hookimpl
def speciesid_recipes() -> Iterator[Recipe]:
    yield from (AUTO, QUICK, FINETUNE)


def _lazy(name: str) -> Callable[..., Any]:
    """Every command lists the hooks, and few need what these import."""
    return lambda *args: resolve_name(f"speciesid.{name}")(*args)


@hookimpl
def speciesid_detectors() -> Iterator[Detector]:
    yield detr.DETECTOR
    yield Detector(
        name="megadetector",
        description="A file of MegaDetector's results, as --boxes takes.",
        read=_lazy("formats.megadetector:read_detections"),
    )


@hookimpl
def speciesid_priors() -> Iterator[Prior]:
    yield Prior(
        name="species-list",
        description="The species that occur, as --species-list takes them.",
        build=_lazy("builtin.priors:species_list"),
    )
    yield Prior(
        name="measurements",
        description="What --measure and --measurements give.",
        build=_lazy("builtin.priors:measurements"),
    )


@hookimpl
def speciesid_formats() -> Iterator[Format]:
    yield Format(
        name="table",
        description="For people to read.",
        write=_lazy("formats.table:write_table"),
        suffixes=(".txt", ".text", ".log", ".out"),
        top_k=1,
    )
    yield Format(
        name="csv",
        description="For spreadsheets.",
        write=_lazy("formats.csv:write_csv"),
        read=_lazy("formats.csv:read_csv"),
        suffixes=(".csv",),
    )
    yield Format(
        name="xlsx",
        description="For Excel, with a sheet of counts.",
        write=_lazy("formats.xlsx:write_xlsx"),
        read=_lazy("formats.csv:read_csv"),
        kind="binary",
        suffixes=(".xlsx",),
    )
    yield Format(
        name="jsonl",
        description="For programs.",
        write=_lazy("formats.jsonl:write_jsonl"),
        read=_lazy("formats.jsonl:read_jsonl"),
        suffixes=(".jsonl",),
    )
    yield Format(
        name="megadetector",
        description="For Timelapse.",
        write=_lazy("formats.megadetector:write_megadetector"),
    )
    yield Format(
        name="darwin-core",
        description="Occurrences, for GBIF.",
        write=_lazy("formats.darwin_core:write_darwin_core"),
        check=_lazy("formats.darwin_core:check_names"),
    )
    yield Format(
        name="xmp",
        description="Keywords in sidecars, for photo libraries.",
        write=_lazy("formats.xmp:write_xmp"),
        kind="sidecars",
    )
    yield Format(
        name="folders",
        description="The photos, in a folder for each answer.",
        write=_lazy("formats.folders:write_folders"),
        kind="tree",
    )
    yield Format(
        name="camtrap-dp",
        description="Events as a Camera Trap Data Package.",
        write=_lazy("formats.camtrap_dp:write_camtrap_dp"),
        kind="folder",
    )
