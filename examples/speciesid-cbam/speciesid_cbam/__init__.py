"""CBAM attention, as a plugin that knows nothing of speciesid but its public names."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from speciesid import Attention, hookimpl

if TYPE_CHECKING:
    from torch import nn

SPECIESID_API = 1


def _build(channels: int, old: "nn.Module", options: Mapping[str, Any]) -> "nn.Module":
    from speciesid_cbam.block import CBAM  # Here, so that registering imports no torch.

    # As wide as the block it replaces, whose weights it can then take whole.
    return CBAM(channels, squeezed=len(next(old.parameters())), **options)


def _inherit(block: Any, old: "nn.Module", inputs: Any) -> None:
    block.inherit(old)


def _anneal(block: Any, done: float) -> None:
    block.peak_share = min(1.0, 2 * done)


@hookimpl
def speciesid_attention() -> Iterator[Attention]:
    yield Attention(
        name="cbam",
        description="A gate for each channel, and then one for each place.",
        build=_build,
        options={"kernel": 7},
        inherit=_inherit,
        anneal=_anneal,
    )
