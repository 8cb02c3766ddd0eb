import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from speciesid import SpeciesIdError, evaluate, finetune, load
from speciesid.nn.classifier import TorchHead
from support import SAMPLE, write_class, write_classes

YELLOW, PURPLE, TEAL = (220, 220, 40), (200, 40, 200), (40, 190, 150)


@pytest.mark.parametrize(
    ("recipe", "settings"), [("tiny", {"glance_size": 16}), ("tiny-tune", {"epochs": 12})]
)
def test_adding_classes_one_at_a_time(cli, tmp_path, recipe, settings):
    old = write_classes(tmp_path / "old", range(12))
    model = finetune(old, tmp_path / "m", recipe=recipe, settings=settings, credit="Mine.").folder
    old.rename(tmp_path / "out of reach")
    fresh = write_classes(tmp_path / "fresh", range(50, 60))
    for label, colour in ("yellow", YELLOW), ("purple", PURPLE):
        write_class(tmp_path / label / label, colour, range(5))
        write_class(fresh / label, colour, range(50, 60))
        command = ("finetune", tmp_path / label, "--extend", model, "--out", model)
        assert cli(*command)[0] == 2
        assert "1 more class from 5 photos" in cli(*command, "--overwrite")[1]
    result = evaluate(model, fresh)
    assert result.images == 50 and result.accuracy >= 0.96 and result.answers.named > 0.7
    card = (model / "README.md").read_text("utf-8")
    assert "yellow, purple" in card and "Mine." in card


def test_extending_takes_no_recipe(model, photos, tmp_path):
    with pytest.raises(SpeciesIdError, match="takes no recipe"):
        finetune(photos, tmp_path / "m", extend=model, recipe="tiny")


@pytest.mark.parametrize(("recipe", "settings"), [("tiny", {"glance_size": 16}), ("tiny-tune", {})])
def test_corrections_improve_a_known_class(cli, photos, tmp_path, recipe, settings):
    model = finetune(photos, tmp_path / "m", recipe=recipe, settings=settings).folder
    write_class(tmp_path / "fresh/x", TEAL, range(20, 30))
    [taken] = {p.candidates[0].label for p in load(model).predict_many(tmp_path / "fresh")}
    right = ({"green", "blue"} - {taken}).pop()
    write_class(tmp_path / "corrected" / right.upper(), TEAL, range(8))
    out = cli("finetune", tmp_path / "corrected", "--extend", model, "--out", tmp_path / "m2")[1]
    assert f"more about {right}" in out and f"At risk: {taken}, since 8 of the 8" in out
    better = load(tmp_path / "m2")
    guesses = [p.candidates[0].label for p in better.predict_many(tmp_path / "fresh")]
    assert len(better.taxa) == 3 and guesses.count(right) >= 8
    assert evaluate(better, photos).accuracy >= 0.9


def test_names_and_ranks_in_corrections_are_kept(photos, tmp_path):
    lines = ["path,label,group,verdict,name,common_name,rank,id"]
    lines += [f"{p},HOOPOES,,corrected,Upupa epops,Hoopoe,species,a" for p in photos.glob("red/*")]
    lines += [f"{p},Swans,,confirmed,Cygnus,,genus,a" for p in photos.glob("blue/*")]
    (tmp_path / "corrections.csv").write_text("\n".join(lines))
    model = load(finetune(tmp_path / "corrections.csv", tmp_path / "m", recipe="tiny").folder)
    assert [(t.name, t.rank) for t in model.taxa] == [
        ("Upupa epops", "species"),
        ("Cygnus", "genus"),
    ]


@pytest.mark.slow
def test_a_mimic_does_not_take_its_model_s_photos(real_data, tmp_path):
    train, viceroy = real_data / "butterflies/train", "Limenitis archippus"
    shutil.copytree(train, tmp_path / "five", ignore=shutil.ignore_patterns(viceroy))
    (tmp_path / "new" / viceroy).mkdir(parents=True)
    for photo in sorted((train / viceroy).iterdir())[:5]:
        shutil.copy(photo, tmp_path / "new" / viceroy)
    settings = {"backbone": "efficientnet_b0", "crop": "no"}
    finetune(tmp_path / "five", tmp_path / "m", recipe="quick", settings=settings)
    result = finetune(tmp_path / "new", tmp_path / "m2", extend=tmp_path / "m")
    scores = evaluate(result.folder, real_data / "butterflies/test").per_class
    assert list(result.at_risk) == ["Danaus plexippus"]
    assert scores["Danaus plexippus"].recall > 0.88 and scores[viceroy].recall > 0.4


@pytest.mark.slow
def test_classes_from_field_photos_do_not_claim_other_field_photos(birds_525, real_data, tmp_path):
    field = real_data / "field-dev"
    for name in ("Argya striata", "Ocyceros birostris"):
        (tmp_path / "new" / name).mkdir(parents=True)
        for photo in sorted((field / "unlisted" / name).iterdir())[-5:]:
            shutil.copy(photo, tmp_path / "new" / name)
    finetune(tmp_path / "new", tmp_path / "m", extend="birds-525")
    others = [field / "listed/Dendrocitta vagabunda", field / "listed/Psilopogon haemacephalus"]
    before, after = (
        sum(p.name == Path(p.path).parent.name for p in model.predict_many(others))
        for model in (birds_525, load(tmp_path / "m"))
    )
    assert after >= before - 2 > 15
    best = load(tmp_path / "m", quality="best").predict_many([SAMPLE, photo])
    assert [p.name for p in best] == ["Upupa epops", name]


def test_a_misspelt_class_is_not_added(birds, tmp_path):
    write_class(tmp_path / "new/Red-winged Blackbrid", "red", range(3))
    with pytest.raises(SpeciesIdError, match="but has 'Red-winged Blackbird'"):
        finetune(tmp_path / "new", tmp_path / "m", extend="birds")


@pytest.mark.slow
def test_a_few_corrections_give_look_alikes_no_wrong_name(real_data, tmp_path):
    folders = sorted((real_data / "cub/images").iterdir())
    (tmp_path / "new" / folders[0].name).mkdir(parents=True)
    for photo in sorted(folders[0].iterdir())[:4]:
        shutil.copy(photo, tmp_path / "new" / folders[0].name)
    model = load(finetune(tmp_path / "new", tmp_path / "m", extend="birds").folder)
    own, others = (
        list(model.predict_many([p for i in which for p in sorted(folders[i].iterdir())[-10:]]))
        for which in ([0], [2, 5, 6])
    )
    assert sum(p.candidates[0].name == "Euphagus cyanocephalus" for p in own) >= 6
    assert sum(p.name == "Euphagus cyanocephalus" for p in others) <= 2
    head, features = model.model.head, model.embed(sorted(folders[0].iterdir())[-3:])
    assert np.allclose(
        TorchHead(head, 1)(torch.tensor(features)).detach(), head.logits(features), atol=1e-2
    )
