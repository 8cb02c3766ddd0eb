"""What only a CUDA card can show."""

import numpy as np
import pytest
import torch

from speciesid import Phase, Recipe, finetune, load
from speciesid.engines.cuda_graph import CudaGraph
from speciesid.training import trainer
from speciesid.training.hardware import Hardware
from support import COLOURS, patch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda device")


@pytest.mark.parametrize("branches", [False, True])
def test_a_replay_follows_its_inputs_and_a_branch_is_never_recorded(branches):
    calls = []

    def function(x):
        calls.append(1)
        return (x if x.sum() > 0 else -x) if branches else x.abs()

    replay = CudaGraph(function)
    results = [replay(torch.tensor([value], device="cuda")).item() for value in (1, 2, 3, -4, 5)]
    assert results == [1, 2, 3, 4, 5] and len(calls) == (5 if branches else 3)


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_replayed_steps_learn_what_plain_ones_do(photos, tmp_path, monkeypatch, half):
    monkeypatch.setattr(Hardware, "precision", half)
    phases = Phase(epochs=3, unfreeze=()), Phase(epochs=4, learning_rate=0.02, schedule="cosine")
    recipe = Recipe(name="two", backbone="tiny", batch_size=4, validation=0.2, phases=phases)
    losses = []
    for name in ("replayed", "plain"):
        folder = finetune(photos, tmp_path / name, recipe=recipe, device="cuda").folder
        losses.append([(e["loss"], e["valid_loss"]) for e in load(folder).training["history"]])
        monkeypatch.setattr(trainer, "CudaGraph", lambda function: function)
    assert np.allclose(*losses, atol=0.01) and losses[0][-1][0] < losses[0][0][0] / 2


def test_batches_of_any_size_give_what_the_cpu_does(photos, tmp_path):
    model = finetune(photos, tmp_path, recipe="tiny", device="cuda").folder
    card, plain = load(model, device="cuda"), load(model, device="torch-cpu")
    for count in (3, 4, 3, 4, 1, 200):
        pictures = [patch(COLOURS["red"], 7 * count + seed) for seed in range(count)]
        assert np.allclose(card.embed(pictures), plain.embed(pictures), atol=0.005)
