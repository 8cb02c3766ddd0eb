import json
from pathlib import Path

import frictionless
import jsonschema
import pytest

from speciesid import SpeciesIdError, convert, survey
from support import rows, write_burst

PROJECT = """title = "Pond"
samplingDesign = "targeted"
captureMethod = ["activityDetection"]
individualAnimals = false
contributors = [{ title = "Field station", role = "rightsHolder" }]
"""
HEADER = "deploymentID;latitude;longitude;deploymentStart;deploymentEnd;baitUse\n"
ROW = "{};47,1;-8,5;2026-05-01T00:00+05:30;2026-06-01T00:00+05:30;FALSE\n"
OPTIONS = {"format": "camtrap-dp", "deployments": "d.csv", "project": "p.toml", "coordinates": True}


@pytest.fixture
def project(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_burst(Path("cards/north"), {0: "red", 1: "red", 600: "blue"})
    write_burst(Path("cards/south/DCIM"), {0: "green"})
    survey(model, "cards", "r.csv")
    Path("p.toml").write_text(PROJECT)
    Path("d.csv").write_text(HEADER + ROW.format("north") + ROW.format("south"))


def validate(folder, real_data):
    """Against the local copies of the schemas, less the two that they refer to elsewhere."""
    schemas = real_data / "traps/camtrap-dp/schemas"
    package = json.loads(Path(folder, "datapackage.json").read_text())
    profile = json.loads((schemas / "camtrap-dp-profile.json").read_text())
    del profile["allOf"][0], profile["allOf"][0]["properties"]["spatial"]["$ref"]
    jsonschema.validate(package, profile)
    del package["profile"]
    for each in package["resources"]:
        each["schema"] = json.loads((schemas / each["schema"].rpartition("/")[2]).read_text())
    report = frictionless.Package(package, basepath=str(folder)).validate()
    assert report.valid and len(report.tasks) == 3, report.flatten(["message"])


def test_events_go_to_their_deployments(project, real_data):
    convert("r.csv", "dp", events=60, **OPTIONS)
    found = [
        (row["deploymentID"], row["observationComments"]) for row in rows("dp/observations.csv")
    ]
    assert found == [("north", "red"), ("north", "blue"), ("south", "green")]
    assert rows("dp/media.csv")[-1]["filePath"] == "south/DCIM/00.jpg"
    validate("dp", real_data)


def test_the_standard_s_own_example(project, real_data, birds_525):
    example = real_data / "traps/camtrap-dp"
    options = OPTIONS | {"deployments": example / "deployments.csv"}
    survey(birds_525, example / "media", "dp", events=60, **options)
    [own] = rows("dp/observations.csv")
    theirs = next(row for row in rows(example / "media.csv") if "RCNX0031" in row["filePath"])
    assert (own["deploymentID"], own["eventStart"]) == (theirs["deploymentID"], theirs["timestamp"])
    assert len(rows("dp/media.csv")) == 10
    validate("dp", real_data)


@pytest.mark.parametrize(
    ("change", "files", "message"),
    [
        ({"coordinates": False}, {}, "--coordinates"),
        ({"project": None}, {}, "--project"),
        ({"events": None}, {}, "--events"),
        ({}, {"p.toml": PROJECT.replace("samplingDesign", "#")}, "samplingDesign"),
        ({}, {"d.csv": HEADER + ROW.format("north")}, "fit no deployment"),
        ({}, {"d.csv": HEADER + ROW.format("east")}, "several folders"),
        ({}, {"d.csv": HEADER + ROW.format("north").replace("+05:30", "")}, "no time zone"),
        ({}, {"d.csv": HEADER + ROW.format("north").replace("47,1", "")}, "latitude"),
    ],
)
def test_facts_are_asked_for(project, change, files, message):
    for name, text in files.items():
        Path(name).write_text(text)
    with pytest.raises(SpeciesIdError, match=message):
        convert("r.csv", "dp", **OPTIONS | {"events": 60} | change)
    assert not Path("dp").exists()
