import shutil
from pathlib import Path

import pytest

from speciesid import SpeciesIdError, evaluate, finetune, load
from support import SAMPLE, write_class, write_classes

YELLOW, PURPLE = (220, 220, 40), (200, 40, 200)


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


@pytest.mark.parametrize(
    ("options", "message"), [({}, "already has blue"), ({"recipe": "tiny"}, "takes no recipe")]
)
def test_what_cannot_be_added(model, photos, tmp_path, options, message):
    with pytest.raises(SpeciesIdError, match=message):
        finetune(photos, tmp_path / "m", extend=model, **options)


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
