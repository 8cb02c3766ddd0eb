"""The detector behind --detect: DETR, trained on COCO, and run as any backbone is."""

from typing import TYPE_CHECKING

from speciesid.plugin.contracts import Backbone, BuildArgs, Detect, Detector, HubFile

if TYPE_CHECKING:
    from torch import nn

_THRESHOLD = 0.7


def _network(args: BuildArgs) -> "nn.Module":
    from speciesid.builtin.detr_network import Detr

    return Detr(args.weights)


NETWORK = Backbone(
    name="detr-resnet-50",
    build=_network,
    weights=HubFile("facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"),
    image_size=512,
)


def _build(device: str | None) -> Detect:
    from speciesid.builtin.detr_boxes import Finder

    return Finder(NETWORK, device or "cpu", _THRESHOLD)


DETECTOR = Detector(
    name="detr",
    description="What --detect uses: DETR (Apache-2.0). Its value may name a device.",
    build=_build,
    threshold=_THRESHOLD,
    may_miss=True,
)
