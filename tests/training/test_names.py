import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub.constants import HF_HUB_CACHE
from safetensors.torch import save_file

from speciesid import SpeciesIdError, Taxon, finetune, from_names, load
from speciesid.nn.classifier import TorchHead
from speciesid.taxonomy.checklist import listed_taxa
from speciesid_birds.rebuild import FIELD
from support import SAMPLE, python, records, write_class, write_classes

CLIP = {
    "embed_dim": 16,
    "vision_cfg": {"image_size": 32, "layers": 1, "width": 64, "patch_size": 16},
    "text_cfg": {"context_length": 16, "vocab_size": 49408, "width": 16, "heads": 1, "layers": 1},
}


def test_a_backbone_that_reads_no_names_is_refused(tmp_path):
    with pytest.raises(SpeciesIdError, match="cannot read names"):
        from_names([Taxon("a"), Taxon("b")], tmp_path / "m", backbone="dinov2-s")


def test_the_torch_head_is_the_same(birds):
    features = birds.embed([SAMPLE, np.zeros((9, 9))])
    head, tensor = birds.model.head, torch.tensor(features)
    with torch.no_grad():
        module = TorchHead(head, 1)
        assert np.allclose(module(tensor), head.logits(features), atol=1e-3)
        assert np.allclose(module.ood_score(tensor), head.ood_score(features), atol=1e-5)


@pytest.mark.slow
def test_birds_are_rebuilt_on_open_clip_from_random_weights(birds, tmp_path):
    import open_clip

    birds.make_ready()
    repo = tmp_path / "hub/models--imageomics--bioclip-2"
    (files := repo / "snapshots" / ("a" * 40)).mkdir(parents=True)
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text("a" * 40)
    locator = "models--facebook--dinov2-small"
    shutil.copytree(Path(HF_HUB_CACHE, locator), repo.with_name(locator))
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**CLIP).state_dict(), files / "open_clip_model.safetensors")
    config = {"model_cfg": CLIP, "preprocess_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3}}
    (files / "open_clip_config.json").write_text(json.dumps(config))
    for label, colour in {"HOOPOES": "red", "MALLARD DUCK": "green"}.items():
        write_class(tmp_path / "data/birds525" / label, colour, range(5))
    for number, (name, taxon) in enumerate(zip(FIELD, birds.taxa, strict=False)):
        write_class(tmp_path / "data" / name / taxon.name, "blue", [number, number + 10])

    def run(*args):
        env = {"HF_HUB_CACHE": tmp_path / "hub", "HF_HUB_OFFLINE": 1}
        code, out, err = python("-m", "speciesid", *args, **env)
        assert code == 0, err
        return out

    run("rebuild-birds", tmp_path / "data", tmp_path / "m", "--backbone", "bioclip-2")
    [record] = records(run("predict", SAMPLE, "--model", tmp_path / "m", "--format", "jsonl"))
    assert record["status"] == "unknown" and len(record["candidates"]) == 5
    assert "imageomics/bioclip-2" in (tmp_path / "m/README.md").read_text()


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["1. Monarch (Danaus plexippus)", "Mute swan"],
            [("Danaus plexippus", "Monarch"), (None, None)],
        ),
        (
            ["Danaus plexippus_Monarch", "Danaus plexippus (Linnaeus, 1758)"],
            [("Danaus plexippus", "Monarch")],
        ),
        (
            ["Myotis myotis", "Lyroderma_lyra", "Chaerephon plicatus"],
            [("Myotis myotis", None), ("Lyroderma lyra", None), ("Chaerephon plicatus", None)],
        ),
    ],
)
def test_the_classes_of_a_species_list(lines, expected):
    assert [(t.scientific_name, t.common_name) for t in listed_taxa(lines)] == expected


@pytest.mark.slow
def test_a_model_from_a_list_with_photos_and_measured(cli, photos, tmp_path):
    (listed := tmp_path / "list.txt").write_text("Hoopoe\nMallard\nRed Fox\n")
    assert "unmeasured" in cli("finetune", "--names", listed, "--out", tmp_path / "a")[1]
    p = load(tmp_path / "a").predict(SAMPLE)
    assert p.name == "Hoopoe" and "among 3 classes" in p.notes[0] and "unmeasured" in p.notes[1]

    both = load(finetune(photos, tmp_path / "b", names=listed).folder)
    guesses = [p.candidates[0].label for p in both.predict_many([SAMPLE, photos / "blue/0.png"])]
    assert guesses == ["Hoopoe", "blue"] and "3 of them" in both.model.notes[1]

    field = write_classes(tmp_path / "field", range(20, 28))
    result = finetune(photos, tmp_path / "c", names=listed, thresholds_from=field)
    assert result.held_out_method == "Field photos" and len(load(result.folder).model.notes) == 1
