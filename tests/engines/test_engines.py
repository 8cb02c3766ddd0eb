import json
import os

import numpy as np
import pytest
import torch
from PIL import Image

from speciesid import engines, load
from speciesid.engines import convert
from speciesid.engines.torch import TorchEngine
from speciesid.media.decode import load_pixels
from speciesid.models.blueprint import Blueprint
from speciesid.models.folder import read_model
from speciesid.plugin.registry import registry
from support import ROOT, SAMPLE, finish, python, records, start

BIRDS = Blueprint.of(read_model(registry().tasks.get("birds-525").model))
PIXELS = np.stack(
    [load_pixels(Image.open(SAMPLE).rotate(angle), 224) for angle in (0, 40)]
    + [load_pixels(Image.open(SAMPLE).crop((0, 0, 1200, 480)), 224)]
)


@pytest.fixture(scope="module")
def reference():
    return engines.open_engine(BIRDS, "torch-cpu").embed(PIXELS).features


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_every_device_gives_the_features_of_torch_fp32(device, reference):
    if device not in ("cpu", engines.find_gpu()):
        pytest.skip(f"no {device} device")
    features = engines.open_engine(BIRDS, device).embed(PIXELS).features
    # 8-bit rounding errors add up over identical patches, as in the last, mostly blank picture.
    assert ((features * reference).sum(axis=1) > [0.98, 0.98, 0.95]).all()


def test_blank_frames_and_noise_are_unknown(birds_525):
    noise = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    for p in birds_525.predict_many([np.zeros((9, 9)), np.ones((9, 9)), noise]):
        assert p.status == "unknown" and 0 < p.candidates[0].probability < 1


def test_half_precision_path_on_the_cpu(reference):
    half = TorchEngine(BIRDS, "cpu")
    half._half = True
    assert (half.embed(PIXELS[:1]).features * reference[:1]).sum() > 0.999


@pytest.mark.slow
def test_a_cpu_with_only_avx2():
    command = ("-m", "speciesid", "predict", SAMPLE, "--task", "birds-525", "--format", "jsonl")
    [record] = records(python(*command, ONEDNN_MAX_CPU_ISA="AVX2")[1])
    assert record["name"] == "Upupa epops" and record["confidence"] > 0.9


WATCHED = """
import json, sys
events = []
sys.addaudithook(lambda e, a: e.startswith(("socket.", "urllib.", "os.fork")) and events.append(e))
from speciesid import load
import numpy
names = [p.name for p in load("birds-525").predict_many([sys.argv[1], numpy.zeros((9, 9))])]
print(json.dumps([names[0], events, sorted({"torch", "huggingface_hub"} & set(sys.modules))]))
"""


def test_a_warm_prediction_opens_no_connection_and_imports_no_torch(birds_525, tmp_path):
    birds_525.predict(SAMPLE)
    # OpenVINO keeps quiet by itself when it sees CI, which would hide a missing opt-out.
    unset = dict.fromkeys(["CI", "OPENVINO_TELEMETRY_OPTOUT", "HF_HUB_DISABLE_TELEMETRY"])
    _, out, err = python("-c", WATCHED, SAMPLE, HOME=tmp_path, **unset)
    assert json.loads(out) == ["Upupa epops", [], []] and not err
    assert not list(tmp_path.iterdir())  # Telemetry would have stored a client id here.


def test_two_first_runs_at_once_compile_once(model, photos, tmp_path):
    command = ("-m", "speciesid", "predict", photos, "--model", model, "--format", "jsonl")
    both = [start(*command, SPECIESID_CACHE=tmp_path) for _ in range(2)]
    (code, out, err), (other_code, other_out, other_err) = map(finish, both)
    assert code == other_code == 0 and out == other_out and len(records(out)) == 18
    assert (err + other_err).count("Converting") == 1


@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_damaged_cache_is_rebuilt(model, photos, tmp_path, monkeypatch, keep):
    monkeypatch.setenv("SPECIESID_CACHE", str(tmp_path))
    expected = load(model).predict(photos / "red/0.png")
    [cached] = tmp_path.glob("compiled/*.bin")
    cached.write_bytes(cached.read_bytes()[: int(keep * cached.stat().st_size)])
    assert load(model).predict(photos / "red/0.png") == expected


def test_what_cannot_be_compiled_runs_in_torch(photos, tmp_path, monkeypatch, messages):
    model = ROOT / "tests/stored/v2/frozen"
    monkeypatch.setenv("SPECIESID_CACHE", str(tmp_path))
    monkeypatch.setattr(convert, "to_openvino", lambda *args: torch.no_such_operation)
    for compiling in (2, 0):  # Two sizes at first, and no second try.
        monkeypatch.setattr(engines, "_uncompiled", set())
        assert [p.name for p in load(model).predict_many(photos / "red")] == ["red"] * 6
        err = messages()
        assert err.count("runs in torch") == 1 and err.count("Compiling") == compiling


def test_only_large_jobs_look_for_a_gpu(model, photos, monkeypatch):
    searches = []
    monkeypatch.setattr(engines, "LARGE_JOB", 10)
    monkeypatch.setattr(engines, "find_gpu", lambda: searches.append(1) or "torch-cpu")
    paths = sorted(photos.glob("*/*.png"))
    list(load(model).predict_many(paths[:9]))
    list(load(model, device="cpu").predict_many(paths))
    assert not searches
    names = [p.name for p in load(model).predict_many(iter(paths))]
    assert searches and names == [path.parent.name for path in paths]


@pytest.mark.parametrize(("cores", "device"), [(4, "cuda"), (16, "cpu")])
def test_an_early_exit_stays_on_many_cores(monkeypatch, cores, device):
    monkeypatch.setattr(engines, "find_gpu", lambda: "cuda")
    monkeypatch.setattr(engines, "cores", lambda: cores)
    assert engines.choose_device("auto", 10_000, exits_early=True) == device
    assert engines.choose_device("auto", 10_000) == "cuda"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_signal_after_models_are_dropped(model):
    program = """
import gc, signal, sys, speciesid
models = [speciesid.load(sys.argv[1]) for _ in range(3)]
for each in models:
    each.make_ready(), each.pipeline.cascade(1)
del each
while models:
    del models[0]
    gc.collect()
signal.signal(signal.SIGUSR1, lambda *_: print("heard"))
signal.raise_signal(signal.SIGUSR1)
"""
    assert python("-c", program, model)[:2] == (0, "heard\n")
