import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from speciesid.media.decode import load_pixels
from speciesid.models.blueprint import Blueprint, architecture_for
from speciesid.nn.network import build_network
from speciesid.training.recipes import find_recipe, with_settings
from speciesid_bats.coordinate_attention import CoordinateAttention
from support import SAMPLE


def network(name="bats-paper", examples=None, **settings):
    recipe = with_settings(find_recipe(name), settings)
    return build_network(Blueprint(architecture_for(recipe)), recipe, examples)


@pytest.mark.parametrize(
    ("settings", "parameters"),
    [
        ({}, 4_339_142),
        ({"attention": "se"}, 4_016_515),
        ({"attention_options": {"ratio": 16, "floor": 8}}, 4_810_991),
        ({"attention_options": {"ratio": 24, "floor": 8}}, 4_342_739),
        ({"attention_options": {"ratio": 32, "floor": 8}}, 4_109_771),
        ({"attention_options": {"ratio": 48, "floor": 8}}, 3_879_695),
    ],
)
def test_the_papers_parameter_counts(settings, parameters):
    assert sum(p.numel() for p in network(**settings).parameters()) + 7 * 1281 == parameters


@given(st.integers(1, 7), st.integers(1, 7), st.integers(0, 99))
def test_the_block_against_the_equations(height, width, seed):
    torch.manual_seed(seed)
    block = CoordinateAttention(12, ratio=4, floor=1, activation="swish").eval()
    for tensor in (block.norm.running_mean, block.norm.running_var, *block.norm.parameters()):
        tensor.data.uniform_(0.5, 2)
    p = {name: tensor.numpy() for name, tensor in block.state_dict().items()}
    x = torch.randn(1, 12, height, width)

    def gate(strip, name):
        z = p["squeeze.weight"] @ strip + p["squeeze.bias"] - p["norm.running_mean"]
        z = z / np.sqrt(p["norm.running_var"] + 1e-5) * p["norm.weight"] + p["norm.bias"]
        return expit(p[f"{name}.weight"] @ (z * expit(z)) + p[f"{name}.bias"])

    image, actual = x[0].numpy(), block(x)[0].detach().numpy()
    for i, j in np.ndindex(height, width):
        by_row = gate(image[:, i, :].mean(axis=1), "row_gate")
        by_column = gate(image[:, :, j].mean(axis=1), "column_gate")
        np.testing.assert_allclose(actual[:, i, j], image[:, i, j] * by_row * by_column, atol=1e-5)


def kinds(net):
    return [type(module).__name__ for module in net.modules()]


def test_the_activation_in_the_gate_alone_or_everywhere():
    gate = {"attention_options": {"activation": "mish"}}
    assert kinds(network(**gate)).count("Mish") == 16
    assert "SiLU" not in kinds(network(**gate, backbone_options={"act_layer": "mish"}))


@pytest.mark.parametrize(
    ("backbone", "blocks"), [("tf_efficientnet_b2", 23), ("torchvision:efficientnet_b0", 16)]
)
def test_it_replaces_every_block_of_any_efficientnet(backbone, blocks):
    names = kinds(network(backbone=backbone))
    assert names.count("CoordinateAttention") == blocks
    assert not any(name.startswith("SqueezeExcit") for name in names)


def test_an_inherited_network_starts_as_b0_and_ends_as_the_papers():
    photo = load_pixels(SAMPLE, 224)
    pixels = torch.from_numpy(np.stack([photo, photo[::-1], photo[..., ::-1]]))
    inherited, plain = network("bats-ca", pixels), network("bats-ca", attention="se")
    inherited.anneal(0)
    assert torch.cosine_similarity(inherited(pixels), plain(pixels)).min() > 0.85
    inherited.anneal(1)
    paper = network()
    paper.load_state_dict(inherited.state_dict())
    torch.testing.assert_close(paper(pixels), inherited(pixels))
