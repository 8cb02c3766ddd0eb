"""What other operating systems, cards and process models need."""

import gc
import os
import shutil
from pathlib import Path

import pytest
import torch

from speciesid import SpeciesIdError, engines, finetune, load
from speciesid.engines import openvino
from support import python


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
def test_no_scratch_file_is_open_or_mapped_when_it_is_deleted(photos, tmp_path, monkeypatch):
    real, held = shutil.rmtree, []

    def rmtree(path, *args, **more):
        links = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
        held.append(f"{path}/" in Path("/proc/self/maps").read_text() + " ".join(links))
        real(path, *args, **more)

    monkeypatch.setattr(shutil, "rmtree", rmtree)
    gc.disable()
    try:
        finetune(photos, tmp_path / "m", recipe="tiny-tune")
    finally:
        gc.enable()
    assert held and not any(held)


@pytest.mark.parametrize(("card", "usable"), [((6, 1), False), ((7, 0), False), ((8, 9), True)])
def test_a_card_that_torch_has_no_kernels_for(cli, model, photos, monkeypatch, card, usable):
    facts = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": "Card",
    }
    facts |= {"get_device_capability": card, "get_arch_list": ["sm_75", "sm_86", "compute_120"]}
    for name, value in facts.items():
        monkeypatch.setattr(torch.cuda, name, lambda *args, value=value: value)
    monkeypatch.setattr(engines, "_has_gpu_driver", lambda: True)
    monkeypatch.setattr(engines, "find_gpu", engines.find_gpu.__wrapped__)
    _, out, err = cli("doctor")
    assert ("takes cuda" in out) == usable != ("no kernels for Card" in err)
    if not usable:
        with pytest.raises(SpeciesIdError, match="no kernels"):
            load(model, device="cuda").predict(photos / "red/0.png")


FORKED = """
import multiprocessing, sys, speciesid
model = speciesid.load(sys.argv[1], device=sys.argv[3])
def names(_):
    return {p.name for p in model.predict_many(sys.argv[2])}
names(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(names, range(3)).get(30))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_a_forked_worker_predicts_after_its_parent_has(model, photos, device):
    assert python("-c", FORKED, model, photos / "red", device)[1] == f"{[{'red'}] * 3}\n"


def test_bf16_is_used_only_where_openvino_would_choose_it(cli, monkeypatch):
    real = openvino.ov.Core.get_property
    said = {"OPTIMIZATION_CAPABILITIES": ["BF16"], "INFERENCE_PRECISION_HINT": openvino.ov.Type.f32}
    monkeypatch.setattr(openvino.ov.Core, "get_property", lambda *a: said.get(a[2]) or real(*a))
    assert "openvino-f32" in cli("doctor")[1]
