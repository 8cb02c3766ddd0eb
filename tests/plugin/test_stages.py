"""Detectors, priors, formats and commands from a plugin, through the command line."""

import shutil
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import typer

import speciesid
from speciesid import Box, Command, Detection, Detector, Format, Prior, load
from speciesid.plugin.registry import registry
from speciesid.testing.stages import check_command, check_detector, check_format, check_prior
from support import records


@pytest.fixture
def supply():
    with ExitStack() as stack:

        def add(item):
            catalogue = getattr(registry(), f"{type(item).__name__.lower()}s")
            stack.enter_context(catalogue.including(item))
            return item

        yield add


def halves(argument):
    boxes = Box(0, 0, 0.5, 1), Box(0.5, 0, 0.5, 1)

    def detect(photo):
        is_green = np.asarray(photo.image(8)).mean(axis=(0, 1)).argmax() == 1
        return [] if is_green else [Detection(argument or "animal", 0.9, box) for box in boxes]

    return detect


def favour(taxa, value):
    label, _, others = (value or taxa[0].label).partition(":")
    return lambda seen: [1 if t.label == label else float(others or 0.5) for t in taxa]


def to_zip(records, file, layout):
    with zipfile.ZipFile(file, "w") as archive:
        for p in records:
            archive.writestr(layout.relative(p.path), p.name or "")


def to_folder(records, folder, layout):
    for p in records:
        (path := folder / f"{layout.relative(p.path)}.txt").parent.mkdir(exist_ok=True)
        path.write_text(p.name or "", "utf-8")


def test_a_detector(cli, model, photos, supply):
    check_detector(supply(Detector(name="halves", build=halves)))
    paths = [photos / "red/0.png", photos / "green/0.png", "gone.png"]
    command = (
        "predict",
        *paths,
        "--model",
        model,
        "--format",
        "jsonl",
        "--threshold",
        0,
        "--detector",
    )
    found = records(cli(*command, "halves")[1])
    assert [r["name"] or r["status"] for r in found] == ["red", "red", "empty", "error"]
    assert found[1]["box"] == [0.5, 0, 0.5, 1] and found[2]["reason_code"] == "detector"
    assert records(cli(*command, "halves=person")[1])[0]["status"] == "person"
    code, _, err = cli(*command, "halves=cat")
    assert code == 2 and "The detector 'halves' failed" in err
    assert "Did you mean 'halves'" in cli(*command, "halfs")[2]


def test_a_prior(cli, model, photos, supply, tmp_path):
    check_prior(supply(Prior(name="favour", build=favour)))
    own, red = load(model), photos / "red/0.png"
    p = own.predict(red, priors={"favour": "blue:1e-9"})
    assert (p.before.name, p.name) == ("red", "blue") and "photo alone says red" in p.warnings[0]
    assert own.predict(red, priors={"favour": "blue:0"}).reason_code == "excluded"
    command = ("predict", photos, "--model", model, "-o", tmp_path / "r.csv")
    assert cli(*command)[0] == 0
    assert "another --prior" in cli(*command, "--prior", "favour=red")[2]
    assert cli(*command, "--prior", "favour=red", "--overwrite")[0] == 0
    assert "18 already done" in cli(*command, "--prior", "favour=red")[2]
    assert "another --prior" in cli(*command, "--prior", "favour=blue")[2]


def test_a_binary_format(cli, model, photos, supply, tmp_path):
    check_format(supply(Format(name="zip", write=to_zip, kind="binary", suffixes=(".zip",))))
    command = ("predict", photos, "--model", model)
    out = tmp_path / "r.zip"
    assert cli(*command, "-o", out)[0] == 0
    assert "18 already done" in cli(*command, "-o", out)[2]
    assert cli(*command, "-o", tmp_path / "r.csv")[0] == 0
    assert cli("convert", tmp_path / "r.csv", "-o", tmp_path / "c.zip", "--root", photos)[0] == 0
    for path in out, tmp_path / "c.zip":
        with zipfile.ZipFile(path) as archive:
            assert archive.read("red/0.png") == b"red"
    assert "needs -o PATH" in cli(*command, "--format", "zip")[2]


def test_a_folder_format_keeps_edits(cli, model, photos, supply, tmp_path):
    check_format(supply(Format(name="notes", write=to_folder, kind="folder")))
    command = (
        "predict",
        photos,
        "--model",
        model,
        "--format",
        "notes",
        "-o",
        out := tmp_path / "n",
    )
    assert cli(*command)[0] == 0 and "18 already done" in cli(*command)[2]
    (out / "red/0.png.txt").write_text("mine")
    (out / "other.txt").write_text("mine")
    assert cli(*command)[0] == 2 and (out / "red/0.png.txt").read_text() == "mine"
    assert cli(*command, "--overwrite")[0] == 0
    assert [(out / name).read_text() for name in ("red/0.png.txt", "other.txt")] == ["red", "mine"]


@pytest.mark.parametrize("kind", ["text", "binary"])
def test_a_format_that_fails_costs_no_result(cli, model, photos, supply, tmp_path, kind):
    command = ("predict", photos, "--model", model, "-o", out := tmp_path / "r.jsonl")
    cli(*command)
    before = out.read_bytes()
    supply(Format(name="bad", write=lambda records, *_: list(records)[99], kind=kind))
    code, _, err = cli(*command, "--format", "bad", "--overwrite")
    assert code == 2 and "The format 'bad' failed with IndexError" in err
    assert out.read_bytes() == before and len(list(tmp_path.iterdir())) == 2


def test_a_command(cli, supply):
    def greet(name: str, loud: bool = False):
        typer.echo(name.upper() if loud else name)

    check_command(supply(Command(name="greet", description="Says a name.", run=greet)))
    assert cli("greet", "owl", "--loud", "--quiet") == (0, "OWL\n", "")
    supply(Command(name="tasks", run=greet))
    assert "birds" in cli("tasks")[1] and "Says a name." in cli("--help")[1]


def odd(value: "Undefined"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("check", "item", "fault"),
    [
        (check_prior, Prior(name="x", build=lambda *_: lambda seen: [1]), "4 weights"),
        (
            check_prior,
            Prior(name="x", build=lambda *_: lambda seen: seen.metadata.latitude + 1),
            "TypeError",
        ),
        (
            check_detector,
            Detector(
                name="x", build=lambda _: lambda photo: [Detection("animal", 1, (5, 5, 90, 90))]
            ),
            "box",
        ),
        (
            check_format,
            Format(name="x", write=lambda ps, out, _: [out.write(p.name) for p in ps]),
            "TypeError",
        ),
        (check_format, Format(name="x", write=lambda *_: None), "wrote nothing"),
        (check_format, Format(name="x", write=lambda *_: "text"), "must write to `out`"),
        (check_command, Command(name="predict", run=lambda: None), "of that name"),
        (check_command, Command(name="x", run=odd), "failed"),
    ],
)
def test_the_checks_find_faults(check, item, fault):
    with pytest.raises(AssertionError, match=fault):
        check(item)


@pytest.mark.parametrize("name", ["table", "csv", "jsonl", "megadetector", "darwin-core"])
def test_the_built_in_formats_pass(name):
    check_format(name)
    assert registry().formats.owners[name].name == "builtin"


def test_a_survey_notices_any_change_that_a_prior_could(model, photos, supply, tmp_path):
    def build(taxa, table):
        return lambda seen: [1, 1, 0] if "far" in Path(seen.path).parts else table[500]

    supply(Prior(name="table", build=build))
    card, table = shutil.copytree(photos / "red", tmp_path / "near"), np.ones((1000, 3))
    run = partial(speciesid.survey, model, output=tmp_path / "r.csv", priors={"table": table})
    assert run(card).counts == {"red": 6}
    assert run(card.rename(tmp_path / "far")).unknown == 6
    (tmp_path / "far").rename(card)
    assert run(card).counts == {"red": 6}
    table[500, 2] = 0
    assert run(card, overwrite=True).unknown == 6


def test_a_class_that_is_ruled_out_hides_no_warning(model, photos, supply):
    supply(Prior(name="odd", build=lambda *_: lambda seen: [1, 0, 1e-9]))
    p = load(model).predict(photos / "red/0.png", priors={"odd": None}, threshold=0)
    assert p.name == "blue" and "photo alone says red" in p.warnings[0]


def test_a_folder_keeps_nothing_of_the_last_result(cli, model, photos, supply, tmp_path):
    supply(Format(name="notes", write=to_folder, kind="folder"))
    for colour in "red", "blue":
        cli(
            "predict",
            photos / colour,
            "--model",
            model,
            "--root",
            photos,
            "--format",
            "notes",
            "-o",
            tmp_path / "n",
            "--overwrite",
        )
    assert {path.parent.name for path in tmp_path.glob("n/*/*")} == {"blue"}
