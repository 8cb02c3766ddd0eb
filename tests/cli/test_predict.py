import csv
import io
import itertools
import os
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speciesid import load
from speciesid.pipeline.read import map_pixels
from speciesid.records import Observation
from support import COLOURS, patch, records


def test_the_record(cli, model, photos):
    photo = photos / "red/0.png"
    code, out, _ = cli("predict", photo, "--model", model, "--format", "jsonl", "--top-k", 2)
    [record] = records(out)
    assert code == 0
    assert record == load(model).predict(photo, top_k=2).to_dict()
    assert record.items() >= {"path": str(photo), "status": "identified", "error": None}.items()
    best, second = record["candidates"]
    assert record["name"] == best["label"] == "red"
    assert record["confidence"] == best["probability"] > second["probability"]


def test_an_unreadable_file_gets_its_own_record(cli, model, photos, tmp_path):
    (tmp_path / "bad.jpg").write_text("no photo")
    paths = [photos / "red/0.png", tmp_path, "absent.png", photos / "blue"]
    code, out, err = cli("predict", *paths, "--model", model, "--format", "jsonl")
    assert code == 1 and "2 of 9" in err
    assert [r["name"] or r["status"] for r in records(out)] == [
        "red",
        *["error"] * 2,
        *["blue"] * 6,
    ]


@given(st.lists(st.none() | st.integers(0, 255), max_size=30), st.integers(1, 8))
def test_failures_never_shift_results(shades, batch_size):
    inputs = [b"bad" if s is None else np.full((4, 4), s, np.uint8) for s in shades]
    results = map_pixels(lambda batch: batch[:, 0, 0, 0], map(Observation, inputs), 4, batch_size)
    assert [None if isinstance(r, Exception) else r for r in results] == shades


def test_predict_many_is_lazy_and_takes_a_reused_buffer(model):
    frame = np.zeros((40, 48, 3), np.uint8)

    def camera():
        for colour in itertools.cycle(COLOURS.values()):
            frame[:] = patch(colour, 50)
            yield frame

    names = [p.name for p in itertools.islice(load(model).predict_many(camera()), 30)]
    assert names == list(COLOURS) * 10


def test_predict_many_takes_a_folder(model, photos):
    assert [p.name for p in load(model).predict_many(str(photos / "green"))] == ["green"] * 6


@pytest.mark.skipif(os.name != "posix", reason="needs odd file names")
def test_file_names_stay_text(cli, model, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.png", "[red]é,\x1b[2J.png"]
    for name in names:
        shutil.copy(photos / "red/0.png", name)
    assert cli("predict", *names, "--model", model, "-o", "out.csv")[:2] == (0, "")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig"))))
    assert [row["path"] for row in rows] == ["'=1+1.png", names[1]]
    assert rows[0]["name"] == rows[0]["label_1"] == "red"
    table = cli("predict", *names, "--model", model)[1]
    assert r"[red]é,\x1b[2J.png  red" in table and len(table.splitlines()) == 5


def test_output_is_not_overwritten_unasked(cli, model, photos, tmp_path):
    (out := tmp_path / "out.jsonl").write_text("mine")
    command = ("predict", photos / "red", "--model", model, "-o")
    assert cli(*command, out)[0] == 2 and out.read_text() == "mine"
    assert cli(*command, photos / "red/0.png", "--overwrite")[0] == 2
    assert cli("predict", "typo", "--model", model, "-o", out, "--overwrite")[0] == 2
    assert out.read_text() == "mine"
    assert cli(*command, out, "--overwrite")[0] == 0 and len(records(out.read_text())) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--task brids", "Did you mean 'birds'?"),
        ("", "either --task"),
        ("--task birds --model x", "either --task"),
        ("--model birds", "Use --task birds"),
        ("--model nowhere", "no model folder"),
        ("--model hf:oops", "hf:owner/name"),
        ("--task birds --device gpu", "no device 'gpu'"),
        ("--task birds --device cuda:99", "no device 'cuda:99'"),
        ("--task birds -o out.ods", "Name a .csv, .xlsx or .jsonl file"),
        ("--task birds -o k.xmp", "writes no .xmp files"),
        ("--task birds -o k.html", "not clear"),
        ("--task birds -o nowhere/out.csv", "folder that exists"),
    ],
)
def test_user_errors(cli, photos, options, message):
    code, out, err = cli("predict", photos, *options.split())
    assert (code, out) == (2, "") and message in err
