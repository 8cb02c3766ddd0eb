"""A whole model as a torch module."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from speciesid.errors import DataError, ImageError
from speciesid.media.decode import load_pixels
from speciesid.media.formats import detached
from speciesid.models.blueprint import Blueprint
from speciesid.models.config import Preprocessing
from speciesid.models.folder import Model
from speciesid.nn.network import build_network


class TorchHead(nn.Module):
    """What `Head` does in NumPy, since prediction must not import torch. It is calibrated."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        head, temperature = model.head, model.config.calibration.temperature
        self.weight = nn.Parameter(torch.tensor(head.weight / temperature))
        self.bias = nn.Parameter(torch.tensor(head.bias / temperature))
        self._whitens, self._has_centres = bool(head.whitening), bool(head.covariance)
        for part in filter(None, (head.covariance, head.whitening)):
            for name, array in vars(part).items():
                self.register_buffer(name, torch.tensor(array))

    def forward(self, features: Tensor) -> Tensor:
        if self._whitens:
            mean, axes, gains = map(self.get_buffer, ("mean", "axes", "gains"))
            features = features - mean
            features = normalize(features + (linear(features, axes) * (gains - 1)) @ axes)
        return linear(features, self.weight, self.bias)

    def ood_score(self, features: Tensor) -> Tensor:
        if not self._has_centres:
            return torch.ones_like(features[:, 0])
        return linear(normalize(features), self.get_buffer("centres")).amax(dim=1)


class Classifier(nn.Module):
    """From normalised N x 3 x size x size images to logits."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network, self.head = build_network(Blueprint.of(model)), TorchHead(model)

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
