"""A whole model as a torch module."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from speciesid.errors import DataError, ImageError
from speciesid.media.decode import load_pixels
from speciesid.media.formats import detached
from speciesid.models.blueprint import Blueprint
from speciesid.models.config import Preprocessing
from speciesid.models.folder import Model
from speciesid.models.head import Head
from speciesid.models.name_parts import FREE_LEAD, LENDING_START, VOUCHING
from speciesid.models.vectors import ROW_LENGTH
from speciesid.nn.network import build_network


class TorchHead(nn.Module):
    """What `Head` does in NumPy, since prediction must not import torch."""

    clarity: Tensor | None

    def __init__(self, head: Head, temperature: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(head.weight / temperature))
        self.bias = nn.Parameter(torch.tensor(head.bias / temperature))
        self._whitens, self._has_centres = bool(head.whitening), bool(head.covariance)
        self._has_screen, self._temperature = bool(head.screen), temperature
        self._is_restrained = bool(head.restraint)
        self._row_share = head.row_share
        self.likeness = head.exemplars and TorchHead(head.exemplars.likeness, ROW_LENGTH)
        self.register_buffer(
            "clarity", None if head.clarity is None else torch.tensor(head.clarity)
        )
        parts = head.covariance, head.whitening, head.screen, head.exemplars, head.restraint
        for name, array in (item for part in parts if part for item in vars(part).items()):
            if isinstance(array, np.ndarray):
                self.register_buffer(name, torch.tensor(array))

    def _products(self, features: Tensor) -> Tensor:
        if self._whitens:
            mean, axes, gains = map(self.get_buffer, ("mean", "axes", "gains"))
            features = features - mean
            features = normalize(features + (linear(features, axes) * (gains - 1)) @ axes)
        return linear(features, self.weight)

    def forward(self, features: Tensor) -> Tensor:
        logits = self._products(features)
        if self.clarity is not None:
            logits = logits * linear(features, self.clarity[None, :-1], self.clarity[-1:])
        logits = logits + self.bias
        if not self.likeness:
            return logits
        total = logits + self._bonus(self.likeness(features)) / self._temperature
        if not self._is_restrained:
            return total
        taught, slope = self.get_buffer("taught"), self.get_buffer("slope")

        def lead(values: Tensor) -> Tensor:
            values = values * self._temperature
            ours, rest = (values.masked_fill(x, -1e4).logsumexp(1) for x in (~taught, taught))
            return ours - rest

        excess = (lead(total) - lead(logits).clamp(FREE_LEAD)).relu() * (1 - slope)
        return total - (excess * (self._margin(features) > 0))[:, None] * taught / self._temperature

    def _margin(self, features: Tensor) -> Tensor:
        own, others = (linear(features, self.get_buffer(n)).amax(1) for n in ("own", "others"))
        return own - others

    def _bonus(self, cosines: Tensor) -> Tensor:
        names = "classes", "gains", "starts", "kin", "lent"
        classes, gains, starts, kin, lent = map(self.get_buffer, names)
        above = (cosines.amax(dim=1, keepdim=True) - LENDING_START).relu()
        nearest = kin[:, classes[cosines.argmax(dim=1)], None]
        bonus = above * (lent[:, None, None] * (kin[:, None] == nearest)).sum(dim=0)
        return bonus.scatter_add(1, classes.expand_as(cosines), gains * (cosines - starts).relu())

    def ood_score(self, features: Tensor) -> Tensor:
        if self._has_screen:
            if not self.likeness:
                return self._margin(features)
            above = (self.likeness(features) - self.get_buffer("starts")).amax(dim=1)
            return torch.maximum(self._margin(features), above - VOUCHING)
        if not self._has_centres:
            return torch.ones_like(features[:, 0])
        nearest = linear(normalize(features), self.get_buffer("centres")).amax(dim=1)
        row = self._products(features).amax(dim=1) * self._temperature / ROW_LENGTH
        return nearest + self._row_share * (row - nearest)


class Classifier(nn.Module):
    """From normalised N x 3 x size x size images to logits."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network = build_network(Blueprint.of(model))
        self.head = TorchHead(model.head, model.config.calibration.temperature)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.network.head(self.network.backbone(images)))
        return logits


def transform(preprocessing: Preprocessing, photo: Any) -> Tensor:
    try:
        pixels = torch.from_numpy(load_pixels(detached(photo), preprocessing.size)) / 255
    except ImageError as error:
        raise DataError(f"Cannot read the photo: {error}.") from error
    mean, std = torch.tensor(preprocessing.mean), torch.tensor(preprocessing.std)
    return ((pixels - mean) / std).permute(2, 0, 1)
