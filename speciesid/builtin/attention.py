"""The two choices that need no new block."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from speciesid.extend.contracts import Attention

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
