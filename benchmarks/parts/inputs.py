"""The photos, models and peers that the parts share. Each is made when it is first needed."""

import warnings
from functools import cache, cached_property
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import speciesid
from measure import PYTHON
from peers import stock
from peers.tuned_detect import SHAPE
from speciesid.builtin import detr
from speciesid.builtin.detr_network import Detr
from speciesid.media.prefetch import map_ahead
from speciesid.models import hub
from speciesid.models.blueprint import Blueprint
from speciesid.nn.network import build_network
from speciesid_birds.rebuild import FIELD

PEERS = Path(stock.__file__).parent
_TIMM_NAMES = {"dinov2-s": "vit_small_patch14_dinov2", "siglip2-b": "vit_base_patch16_siglip_224"}
GERMANY = FIELD["world/germany"]


def photos_in(folder):
    return sorted(folder.rglob("*.jpg"))


class Inputs:
    def __init__(self, data, scratch, is_short=False):
        self.data, self.scratch, self.is_short = data, scratch, is_short
        self.crops, self.field = data / "birds525/test", data / "field/listed"
        self.germany = data / "world/germany"
        self.stock_weights, self.tuned = cache(self._stock_weights), cache(self._tuned)

    def links(self, name, photos, count=None):
        """A folder of links to photos, in their class folders. They repeat to reach `count`."""
        for number, photo in zip(range(count or len(photos)), cycle(photos)):
            link = self.scratch / name / photo.parent.name / f"{number}.jpg"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(photo)
        return self.scratch / name

    def enlarged(self, name, photos):
        """Baseline JPEGs of 12 and 16 MP, with enough grain to be as large as a camera's."""
        grain = np.random.default_rng(0).normal(0, 3, (3456, 4608, 1)).astype(np.int16)

        def write(job):
            photo, (width, height) = job
            large = Image.open(photo).convert("RGB").resize((width, height), Image.BILINEAR)
            pixels = (np.asarray(large) + grain[:height, :width]).clip(0, 255).astype(np.uint8)
            (folder := self.scratch / name / photo.parent.name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / photo.name, quality=90)

        list(map_ahead(write, zip(photos, cycle([(4000, 3000), (4608, 3456)]))))
        return self.scratch / name

    @cached_property
    def large(self):
        return self.enlarged("large", photos_in(self.crops)[::16])

    @cached_property
    def ca(self):
        """EfficientNet-CA, trained briefly. Its doubt decides how many crops it looks at."""
        options = {"recipe": "bats-ca", "settings": {"epochs": 3}}
        return speciesid.finetune(
            self.data / "butterflies/train", self.scratch / "ca", **options
        ).folder

    @cached_property
    def b5(self):
        """Random weights run as fast as trained ones."""
        recipe = speciesid.Recipe(
            name="b5", backbone="tf_efficientnet_b5", image_size=224, pretrained=False
        )
        few = self.links("few", photos_in(self.data / "butterflies/train")[::30])
        return speciesid.finetune(few, self.scratch / "b5", recipe=recipe).folder

    def stock(self, reference):
        return PYTHON, PEERS / "stock.py", self.stock_weights(reference)

    def _stock_weights(self, reference):
        model = speciesid.load(reference).model
        own, architecture = model.head, model.config.architecture
        head = {"weight": own.weight, "bias": own.bias}
        head |= {"axes": own.covariance.axes, **vars(own.whitening)} if own.whitening else {}
        tensors = build_network(Blueprint.of(model)).backbone.state_dict()
        tensors |= {f"head:{name}": torch.tensor(array) for name, array in head.items()}
        name = _TIMM_NAMES.get(architecture.backbone.name, architecture.backbone.name)
        facts = {"name": name, "attention": "ca" if architecture.attention else ""}
        save_file(tensors, path := self.scratch / f"{model.name}.safetensors", facts)
        return path

    def _tuned(self, reference, place=None):
        """For a model from names, with all the terms of its head and the place's weights."""
        identifier = speciesid.load(reference)
        config, path = (
            identifier.model.config,
            self.scratch / f"{identifier.model.name}{bool(place)}.xml",
        )
        if not config.prompts:
            module = stock.Model(self.stock_weights(reference))
        else:
            module = identifier.to_torch()[0]
            if weights := identifier.pipeline.ranges(speciesid.Observation(b"", location=place)):
                module.head.bias.data += torch.tensor(np.log(weights.values)).float()
        _convert(module, (224, 224), config.architecture.preprocessing, path)
        return PYTHON, PEERS / "tuned.py", path

    @cached_property
    def tuned_detr(self):
        weights = load_file(hub.fetch(detr.NETWORK.weights)[0])
        module = Detr(weights, in_8_bits=False).eval()
        _convert(module, SHAPE, detr.NETWORK, path := self.scratch / "detr.xml")
        return PYTHON, PEERS / "tuned_detect.py", path


def _convert(module, shape, normal, path):
    import openvino as ov  # After speciesid, which turns its telemetry off.

    example = torch.zeros(1, 3, shape[1], shape[0])
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        graph = ov.convert_model(module, example_input=example, input=[example.shape])
    steps = ov.preprocess.PrePostProcessor(graph)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    floats = steps.input().preprocess().convert_element_type(ov.Type.f32)
    floats.mean([255 * each for each in normal.mean]).scale([255 * each for each in normal.std])
    ov.save_model(steps.build(), path)
