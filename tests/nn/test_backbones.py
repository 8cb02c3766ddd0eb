from dataclasses import replace

import pytest
import torch

from speciesid import BuildArgs, ModelError, Recipe, SpeciesIdError
from speciesid.builtin import timm_models, transformers
from speciesid.models.blueprint import Blueprint, architecture_for
from speciesid.nn.network import build_network
from speciesid.plugin.registry import registry


def network(**settings):
    return build_network(Blueprint(architecture_for(Recipe(name="test", **settings))))


def test_the_class_token_shortcut_changes_nothing():
    args = BuildArgs(image_size=56)
    short = transformers.SMALL.build(args).eval()
    whole = timm_models.build("vit_small_patch14_dinov2", args).eval()
    for name, tensor in whole.named_parameters():
        if name.endswith("gamma"):
            torch.nn.init.ones_(tensor)
    short.load_state_dict(whole.state_dict())
    images = torch.randn(2, 3, 56, 56)
    torch.testing.assert_close(short(images), whole(images), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("squeezenet1_0", 739_015),
        ("shufflenet_v2_x1_0", 1_260_779),
        ("googlenet", 5_607_079),
        ("alexnet", 57_032_519),
        ("resnet50", 23_522_375),
        ("vgg16_bn", 134_297_671),
    ],
)
def test_torchvision_sizes_with_seven_classes(name, parameters):
    net = network(backbone=f"torchvision:{name}")
    assert sum(p.numel() for p in net.parameters()) + 7 * (net.width + 1) == parameters


def test_a_timm_name_and_a_hub_reference_give_the_same_pinned_network():
    weights = timm_models.EFFICIENTNET_B0.weights
    names = ("efficientnet_b0.ra_in1k", f"hf-hub:{weights.repo}@{weights.revision}")
    pixels = torch.rand(1, 224, 224, 3) * 255
    torch.testing.assert_close(*(network(backbone=name)(pixels) for name in names))
    pinned = architecture_for(Recipe(name="test", backbone=names[0])).backbone.weights
    assert pinned.revision == weights.revision and len(pinned.sha256) == 64


def test_any_timm_name_brings_its_own_preprocessing():
    backbone, _ = registry().backbone("vit_base_patch16_384.augreg_in21k_ft_in1k")
    assert (backbone.image_size, backbone.mean) == (384, (0.5, 0.5, 0.5))


def test_weights_with_the_wrong_hash_are_refused():
    architecture = architecture_for(Recipe(name="test", backbone="efficientnet_b0"))
    weights = replace(architecture.backbone.weights, sha256="0" * 64)
    changed = replace(architecture, backbone=replace(architecture.backbone, weights=weights))
    with pytest.raises(ModelError, match=r"damaged\. Delete"):
        build_network(Blueprint(changed))


def test_options_cannot_make_timm_open_a_file():
    with pytest.raises(TypeError, match="checkpoint_path"):
        timm_models.build("resnet18", BuildArgs(image_size=32, options={"checkpoint_path": "x"}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "dinov2s"}, "Did you mean 'dinov2-s'"),
        ({"backbone": "torchvision:resnet5"}, "Did you mean 'resnet50'"),
        ({"backbone": "resnet18.nothing"}, "resnet18.a1_in1k"),
        ({"backbone": "torchvision:squeezenet1_0", "attention": "ca"}, "has none"),
    ],
)
def test_impossible_choices_are_explained(settings, message):
    with pytest.raises(SpeciesIdError, match=message):
        network(**settings)
