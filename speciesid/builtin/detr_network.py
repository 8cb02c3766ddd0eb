"""DETR (Carion et al. 2020) on timm's ResNet-50, with its layers named as in the Hub's file."""

import math

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import relu, scaled_dot_product_attention
from torch.nn.utils.parametrize import register_parametrization

_WIDTH, _HEADS, _HIDDEN, _LAYERS, _QUERIES, _CLASSES = 256, 8, 2048, 6, 100, 92
# COCO's numbers for its animals, a person, and bicycle to truck without airplane and train.
_KINDS = (range(16, 26), (1,), (2, 3, 4, 6, 8))
# The highest value after each of the ResNet's ReLUs, as a mean over 32 photos of birds and mammals.
_PEAKS = (
    3.5, 1.3, 1.7, 2.4, 1.4, 1.8, 2.6, 1.3, 2.3, 2.6, 2.1, 1.4, 2.4, 0.83, 1.3, 2.9, 1.2, 1.2,
    3, 1.3, 1.3, 3, 2.1, 1.4, 2.1, 1.3, 1.2, 2, 1.2, 0.95, 2.1, 1.2, 1.1, 2.2, 1.4, 1.1, 2.2,
    1.5, 1.3, 2.3, 1.6, 1.6, 9.6, 1.4, 1.2, 11, 1.2, 1.7, 9.4,
)  # fmt: skip
# Without VNNI, x86 adds pairs of 8-bit products in 16 bits, which larger weights would overflow.
_WEIGHT_LIMIT = 64


class _Levels(nn.Module):
    """A ReLU with 256 levels. Between two of these, OpenVINO convolves in 8 bits."""

    def __init__(self, peak: float) -> None:
        super().__init__()
        self._step = peak / 255

    def forward(self, x: Tensor) -> Tensor:
        return torch.fake_quantize_per_tensor_affine(relu(x), self._step, 0, 0, 255)


class _Rounded(nn.Module):
    """For a convolution's weights."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.steps = nn.Buffer(weight.detach().abs().amax((1, 2, 3)).clamp(1e-12) / _WEIGHT_LIMIT)
        self.zeros = nn.Buffer(torch.zeros(len(weight), dtype=torch.int32))

    def forward(self, weight: Tensor) -> Tensor:
        return torch.fake_quantize_per_channel_affine(weight, self.steps, self.zeros, 0, -128, 127)


def _in_8_bits(resnet: nn.Module) -> None:
    layers = list(resnet.named_modules())
    relus = (name for name, layer in layers if isinstance(layer, nn.ReLU))
    for name, peak in zip(relus, _PEAKS, strict=True):
        resnet.set_submodule(name, _Levels(peak))
    for _, layer in layers:
        if isinstance(layer, nn.Conv2d) and layer.in_channels > 3:
            register_parametrization(layer, "weight", _Rounded(layer.weight))


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            nn.Linear(_WIDTH, _WIDTH) for _ in range(4)
        )

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        parts = self.q_proj(queries), self.k_proj(keys), self.v_proj(values)
        query, key, value = (x.unflatten(2, (_HEADS, -1)).transpose(1, 2) for x in parts)
        mixed = scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        result: Tensor = self.out_proj(mixed)
        return result


class _Layer(nn.Module):
    """Positions are added to queries and keys at every layer, and never to values."""

    def __init__(self, decodes: bool) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = _Attention(), nn.LayerNorm(_WIDTH)
        if decodes:
            self.encoder_attn, self.encoder_attn_layer_norm = _Attention(), nn.LayerNorm(_WIDTH)
        self.fc1, self.fc2 = nn.Linear(_WIDTH, _HIDDEN), nn.Linear(_HIDDEN, _WIDTH)
        self.final_layer_norm = nn.LayerNorm(_WIDTH)

    def forward(self, x: Tensor, places: Tensor, *photo: Tensor) -> Tensor:
        x = self.self_attn_layer_norm(x + self.self_attn(x + places, x + places, x))
        if photo:
            x = self.encoder_attn_layer_norm(x + self.encoder_attn(x + places, *photo))
        result: Tensor = self.final_layer_norm(x + self.fc2(relu(self.fc1(x))))
        return result


class Detr(nn.Module):
    """Gives N x (100 x 7): the chances of an animal, a person and a vehicle, and a box's centre
    and size."""

    def __init__(self, weights: dict[str, Tensor] | None, in_8_bits: bool = True) -> None:
        super().__init__()
        self.resnet = timm.create_model("resnet50", num_classes=0, global_pool="")
        self.input_projection = nn.Conv2d(2048, _WIDTH, 1)
        self.query_position_embeddings = nn.Embedding(_QUERIES, _WIDTH)
        self.encoder = nn.ModuleList(_Layer(False) for _ in range(_LAYERS))
        self.decoder = nn.ModuleList(_Layer(True) for _ in range(_LAYERS))
        self.layernorm = nn.LayerNorm(_WIDTH)
        self.class_labels_classifier = nn.Linear(_WIDTH, _CLASSES)
        self.bbox_predictor = nn.ModuleList(nn.Linear(_WIDTH, n) for n in (_WIDTH, _WIDTH, 4))
        if weights:
            self.load_state_dict({_own_name(name): tensor for name, tensor in weights.items()})
        if in_8_bits:
            _in_8_bits(self.resnet)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.input_projection(self.resnet(images))
        tokens, places = maps.flatten(2).transpose(1, 2), _places(*maps.shape[2:]).to(maps)
        for layer in self.encoder:
            tokens = layer(tokens, places)
        queries = self.query_position_embeddings.weight.expand(len(images), -1, -1)
        found = torch.zeros_like(queries)
        for layer in self.decoder:
            found = layer(found, queries, tokens + places, tokens)
        boxes = found = self.layernorm(found)
        for number, layer in enumerate(self.bbox_predictor):
            boxes = layer(relu(boxes) if number else boxes)
        chances = self.class_labels_classifier(found).softmax(2)
        kinds = [chances[..., list(numbers)].sum(2, keepdim=True) for numbers in _KINDS]
        return torch.cat([*kinds, boxes.sigmoid()], 2).flatten(1)


def _own_name(name: str) -> str:
    name = name.removeprefix("model.").replace("backbone.conv_encoder.model", "resnet")
    return name.replace(".layers", "").replace("decoder.layernorm", "layernorm")


def _places(rows: int, columns: int) -> Tensor:
    """Sines and cosines of each cell's row, and then of its column."""
    rates = 10_000 ** -(torch.arange(_WIDTH // 4) / (_WIDTH // 4))

    def waves(count: int) -> Tensor:
        angles = torch.arange(1, count + 1)[:, None] * (2 * math.pi / count) * rates
        return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)

    down, across = waves(int(rows)), waves(int(columns))
    return torch.cat(torch.broadcast_tensors(down[:, None], across[None]), 2).flatten(0, 1)
