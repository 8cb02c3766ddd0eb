"""A plugin as written for version 0.3.0, with networks small enough for quick tests."""

from speciesid import Attention, Backbone, Phase, Recipe, Task, hookimpl


def build_tiny(args):
    from timm.layers import SEModule
    from torch import nn

    return nn.Sequential(
        nn.Conv2d(3, args.options["width"], 3, stride=2),
        nn.BatchNorm2d(args.options["width"]),
        nn.ReLU(),
        SEModule(args.options["width"]),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
    )


def build_gate(channels, block, options):
    from torch import nn

    return nn.Conv2d(channels, channels, 1)


@hookimpl
def speciesid_backbones():
    yield Backbone(name="tiny", build=build_tiny, image_size=32, options={"width": 16})


@hookimpl
def speciesid_find_backbone(name):
    if name.startswith("tiny-"):
        options = {"width": int(name.removeprefix("tiny-"))}
        return Backbone(name=name, build=build_tiny, image_size=32, options=options)


@hookimpl
def speciesid_attention():
    return [Attention(name="mix", build=build_gate)]


@hookimpl
def speciesid_recipes():
    yield Recipe(name="tiny", backbone="tiny")
    yield Recipe(
        name="tiny-tune",
        backbone="tiny",
        dropout=(0.1,),
        augmentations={"crop": 0.3, "flip_horizontal": 0.5, "contrast": 0.1},
        batch_size=8,
        validation=0.2,
        phases=(Phase(epochs=8, learning_rate=0.02, schedule="cosine"),),
    )


@hookimpl
def speciesid_tasks():
    return [Task(name="colours", description="Coloured patches.", recipe="tiny")]
