import shutil

import numpy as np
import pytest
from PIL import Image

from speciesid import finetune, load
from support import COLOURS, SAMPLE, patch

GREY = (128, 128, 128)


def scene(seed, **places):
    frame = patch(GREY, seed, (160, 160))
    for colour, corner in places.items():
        frame.paste(patch(COLOURS[colour], seed, (48, 48)), corner)
    return frame


def hiding_the_hottest_hurts_most(model, photo):
    pixels, result = np.array(photo.convert("RGB")), model.explain(photo)
    hottest = result.heat >= np.quantile(result.heat, 0.88)
    shifts = np.random.default_rng(0).integers(0, min(hottest.shape), (6, 2))
    masks = [hottest, *(np.roll(hottest, shift, (0, 1)) for shift in shifts)]
    hidden = [np.where(mask[..., None], np.uint8(128), pixels) for mask in masks]
    position = model.taxa.index(result.taxon)
    hot, *random = (scores[position] for _, scores in model.probabilities(hidden))
    return hot < np.median(random) - 0.1


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    for number, colour in enumerate(COLOURS):
        (root / colour).mkdir()
        for seed in range(100 * number, 100 * number + 16):
            corner = tuple(np.random.default_rng(seed).integers(0, 112, 2).tolist())
            scene(seed, **{colour: corner}).save(root / colour / f"{seed}.png")
    return root


def test_a_frozen_transformer(birds_525):
    assert hiding_the_hottest_hurts_most(birds_525, Image.open(SAMPLE))


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [("quick", {"image_size": 160}), ("tiny-tune", {"epochs": 30, "augmentations": {}})],
)
def test_convolutional_networks_frozen_or_not(scenes, tmp_path, recipe, settings):
    finetune(scenes, tmp_path, recipe=recipe, settings=settings, device="torch-cpu")
    model = load(tmp_path, device="torch-cpu", crop=False)
    assert hiding_the_hottest_hurts_most(model, scene(999, red=(100, 10)))
    both = scene(999, red=(0, 0), blue=(112, 112))
    red, blue = (model.explain(both, name).heat for name in ("red", "blue"))
    assert red[:48, :48].mean() > red[112:, 112:].mean()
    assert blue[:48, :48].mean() < blue[112:, 112:].mean()


def test_a_fine_tuned_transformer(photos, tmp_path):
    settings = {"backbone": "test_vit", "pretrained": False, "image_size": 48, "epochs": 1}
    finetune(photos, tmp_path, recipe="tiny-tune", settings=settings, device="torch-cpu")
    heat = load(tmp_path, device="torch-cpu").explain(photos / "red/0.png").heat
    assert heat.shape == (40, 48) and heat.std() > 0.05


def test_the_overlay_is_aligned_to_the_upright_photo(cli, birds_525, tmp_path):
    bird = Image.open(SAMPLE).convert("RGB")
    frame = Image.new("RGB", (1500, 500), bird.getpixel((5, 5)))
    frame.paste(bird.resize((300, 300)), (1100, 40))
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "A camera"
    frame.rotate(90, expand=True).save(photo := tmp_path / "turned.jpg", exif=exif)
    heat = birds_525.explain(photo).heat
    assert heat.shape == (500, 1500) and heat[40:340, 1100:1400].sum() > 0.7 * heat.sum()
    code, out, _ = cli("explain", photo, "--task", "birds-525", "-o", tmp_path / "why.jpg")
    saved = Image.open(tmp_path / "why.jpg")
    assert code == 0 and "Upupa epops" in out and saved.size == frame.size and not saved.getexif()


def test_the_command_loses_nothing(cli, model, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ("explain", photos / "red/0.png", photos / "blue/0.png", "--model", model)
    code, out, _ = cli(*command, "absent.png", "--class", "GREEN")
    assert code == 1 and out.count("speaks for green") == len(list(tmp_path.glob("*/*"))) == 2
    assert "--overwrite" in cli(*command, "--class", "GREEN")[2] and cli(*command)[0] == 0
    assert "Did you mean 'green'?" in cli(*command, "--overwrite", "--class", "gren")[2]
    own = shutil.copy(photos / "red/0.png", tmp_path)
    assert "one of the photos" in cli("explain", own, "--model", model, "-o", own, "--overwrite")[2]
