import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from speciesid import Phase, SpeciesIdError
from speciesid.plugin.registry import registry
from speciesid.training.augment import augment
from speciesid.training.checkpoint import TrainerState
from speciesid.training.recipes import find_recipe, parse_setting, with_settings


def changed(name, *settings):
    return with_settings(find_recipe(name), dict(map(parse_setting, settings)))


@pytest.mark.parametrize("name", ["auto", "quick", "bats-ca", "bats-paper", "birds-b5"])
def test_a_printed_recipe_loads_as_the_same_recipe(cli, name, tmp_path):
    (tmp_path / "own.toml").write_text(cli("recipes", name)[1], "utf-8-sig")
    assert find_recipe(tmp_path / "own.toml") == registry().recipes.get(name)


def test_settings():
    recipe = changed("birds-b5", "epochs=3", "phases.1.patience=", "augmentations.zoom=", "seed=2")
    assert [(phase.epochs, phase.patience) for phase in recipe.phases] == [(3, 12), (3, None)]
    assert "zoom" not in recipe.augmentations and recipe.seed == 2
    assert changed("auto", "backbone=resnet18").candidates == ("resnet18",)


@pytest.mark.parametrize(
    ("recipe", "setting", "message"),
    [
        ("bats-ca", "epoch=3", "Did you mean 'epochs'"),
        ("bats-ca", "epochs=0", "phases\\[0\\].epochs"),
        ("bats-ca", "epochs", "KEY=VALUE"),
        ("bats-ca", "phases.4.epochs=1", "has no 'phases.4.epochs'"),
        ("bats-ca", "augmentations.gridmsk=1", "Did you mean 'gridmask'"),
        ("bats-ca", "augmentations.crop=5", "from 0 to 1"),
        ("bats-ca", "dropout=[0.1,0.2]", "one dropout value"),
        ("quick", "epochs=3", "has no phase"),
        ("quick", "hidden=[8]", "only in a recipe with phases"),
    ],
)
def test_bad_settings(recipe, setting, message):
    with pytest.raises(SpeciesIdError, match=message):
        changed(recipe, setting)


def test_the_plateau_rule_and_early_stopping():
    phase = find_recipe("birds-b5").phases[1]
    progress, scales = TrainerState([10**6]), []
    while not progress.ended(phase):
        progress.observe(phase, 1.0)
        scales.append(progress.rate_scale(phase))
    assert len(scales) == 1 + 13
    assert scales[:7] == pytest.approx([1, 1, 1, 0.2, 0.2, 0.2, 0.04])


def test_the_cosine_ends_at_its_final_rate():
    phase = Phase(epochs=1, schedule="cosine", final_rate=0.01)
    scales = [TrainerState([100], step=step).rate_scale(phase) for step in (0, 50, 100)]
    assert scales == pytest.approx([1, 0.505, 0.01])


PIXELS = torch.randint(60, 190, (6, 32, 32, 3), generator=torch.Generator().manual_seed(0))
EVERY = {**find_recipe("bats-paper").augmentations, **find_recipe("birds-b5").augmentations}


@given(st.sampled_from(sorted(EVERY)), st.integers(0, 99))
def test_each_augmentation_changes_photos_only_when_it_has_strength(name, seed):
    torch.manual_seed(seed)
    torch.testing.assert_close(augment(PIXELS, {name: 0}), PIXELS.float(), atol=0.01, rtol=0)
    altered = augment(PIXELS, {name: 1.0 if EVERY[name] == 0.5 else EVERY[name]})
    assert altered.shape == PIXELS.shape and 0 <= altered.min() <= altered.max() <= 255
    assert (altered - PIXELS).abs().max() > 1


def test_flips_and_gridmask():
    for name, axis in ("flip_horizontal", 2), ("flip_vertical", 1):
        torch.testing.assert_close(augment(PIXELS, {name: 1}), PIXELS.flip(axis).float())
    torch.manual_seed(0)
    assert 0.08 < (augment(PIXELS, {"gridmask": 1}) == 0).float().mean() < 0.25
