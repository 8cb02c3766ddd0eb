import json
import shutil

import pytest

from speciesid import SpeciesIdError, __version__, convert, finetune, survey
from speciesid.formats import read_results
from speciesid.records import animal_ids
from support import COLOURS, patch, rows, tagged, workbook

NAMES = """label,scientific_name,common_name,qualifier
red,Rubra prima,=Red(),sensu lato
green,Viridis una,Grün,
blue,,Blue thing,
"""


@pytest.fixture(scope="module")
def named(photos, tmp_path_factory):
    root = tmp_path_factory.mktemp("named")
    (root / "names.csv").write_text(NAMES, "utf-8")
    return finetune(photos, root / "paints", recipe="tiny", taxa=root / "names.csv").folder


@pytest.fixture
def card(tmp_path):
    (folder := tmp_path / "card/DCIM").mkdir(parents=True)
    patch(COLOURS["red"], 60).save(folder / "a.png", exif=tagged(place=(-12.3456, 130.9876)))
    patch(COLOURS["green"], 60).save(folder / "b.png")
    patch(COLOURS["blue"], 60).save(folder / "c.png")
    (folder / "d.png").write_bytes(b"no photo")
    return folder.parent


@pytest.mark.parametrize("format", ["table", "csv", "jsonl", "megadetector", "darwin-core"])
def test_each_format_names_its_maker_and_keeps_places_secret(named, card, tmp_path, format):
    survey(named, card, out := tmp_path / "out", format=format)
    assert "paints@" in out.read_text("utf-8") and f"speciesid {__version__}" in out.read_text(
        "utf-8"
    )
    assert not any(b"130.98" in path.read_bytes() for path in tmp_path.glob("out*"))
    survey(named, card, asked := tmp_path / "asked", format=format, coordinates=True)
    assert ("-12.3456" in asked.read_text("utf-8")) == (format != "megadetector")


def test_megadetector(named, card, tmp_path):
    survey(named, card, out := tmp_path / "md.json", format="megadetector")
    results = json.loads(out.read_bytes())
    first, _, _ = results["images"]
    [detection] = first["detections"]
    [[category, confidence]] = detection.pop("classifications")
    assert results["info"]["format_version"] == "1.6" and first["file"] == "DCIM/a.png"
    assert detection == {"category": "1", "conf": 1, "bbox": [0, 0, 1, 1]}
    assert isinstance(detection["conf"], float) and 0.5 < confidence < 1
    assert results["classification_categories"][category] == "Rubra prima sensu lato"
    [bad] = results["info"]["failures"]
    assert bad["file"] == "DCIM/d.png" and "not a readable photo" in bad["failure"]

    first["detections"] = [{"category": "1", "conf": c, "bbox": [0, 0, c, c]} for c in (0.9, 0.5)]
    out.write_text(json.dumps(results))
    survey(named, card, again := tmp_path / "again.json", format="megadetector", boxes=out)
    boxes = json.loads(again.read_bytes())["images"][0]["detections"]
    assert [(box["conf"], box["bbox"][2]) for box in boxes] == [(0.9, 0.9), (0.5, 0.5)]


def test_darwin_core(named, model, card, tmp_path, messages):
    survey(named, card, out := tmp_path / "dwc.csv", format="darwin-core")
    red, green = rows(out)
    expected = {
        "basisOfRecord": "MachineObservation",
        "scientificName": "Rubra prima",
        "taxonRemarks": "sensu lato",
        "eventDate": "2026-05-17T06:30:09+05:30",
        "identificationVerificationStatus": "unverified",
        "vernacularName": "'=Red()",
    }
    assert red.items() >= expected.items() and str(tmp_path) not in out.read_text("utf-8")
    assert green["eventDate"] == "" and green["occurrenceID"] != red["occurrenceID"]
    assert "no capture time: 1" in messages()
    with pytest.raises(SpeciesIdError, match="needs scientific names"):
        survey(model, card, format="darwin-core")


@pytest.mark.parametrize("source", ["r.csv", "r.jsonl"])
@pytest.mark.parametrize("format", ["csv", "megadetector", "darwin-core"])
def test_converting_gives_what_predicting_would(named, card, tmp_path, source, format):
    survey(named, card, tmp_path / source, coordinates=True)
    survey(named, card, direct := tmp_path / "direct", format=format)
    convert(tmp_path / source, converted := tmp_path / "converted", format=format, root=card)
    assert converted.read_bytes() == direct.read_bytes()


def test_an_occurrence_id_belongs_to_a_photo(named, card, tmp_path):
    def ids(*photos):
        survey(named, photos, out := tmp_path / "o.csv", format="darwin-core", overwrite=True)
        return [row["occurrenceID"] for row in rows(out)]

    before = ids(card)
    copy = shutil.copytree(card, tmp_path / "copy")
    assert ids(copy / "DCIM") == before and len(set(ids(card, copy))) == 4
    patch(COLOURS["green"], 61).save(card / "DCIM/b.png")
    assert ids(card)[1] != before[1]


def test_verdicts_reach_darwin_core(named, card, tmp_path):
    survey(named, card, results := tmp_path / "r.jsonl")
    a, b, c, _ = (animal_ids(p)[0] for p in read_results(results))
    lines = [
        f"{a},confirmed,Rubra prima sensu lato,",
        f"{b},discarded,,",
        f"{c},corrected,Alba,genus",
    ]
    (sheet := tmp_path / "c.csv").write_text("\n".join(["id,verdict,name,rank", *lines]))
    convert(results, out := tmp_path / "o.csv", format="darwin-core", corrections=sheet)
    found = [(row["scientificName"], row["identificationVerificationStatus"]) for row in rows(out)]
    assert found == [("Rubra prima", "verified"), ("Alba", "verified")]
    sheet.write_text(f"id,verdict,name\n{a},confirmed,Viridis una")
    convert(results, out, corrections=sheet, overwrite=True)  # It confirmed another run's answer.
    assert (rows(out)[0]["name"], rows(out)[0]["verdict"]) == ("Viridis una", "corrected")


def test_convert_loses_nothing(cli, named, card, tmp_path):
    survey(named, card, results := tmp_path / "r.jsonl")
    (mine := tmp_path / "mine.csv").write_text("mine")
    assert cli("convert", results, "-o", mine)[0] == 2
    assert cli("convert", results, "-o", results, "--overwrite")[0] == 2
    assert (
        "not below the root"
        in cli("convert", results, "-o", tmp_path / "x", "--format=megadetector", "--root=typo")[2]
    )
    results.write_bytes(results.read_bytes()[:-20])
    assert "line 4 is not a record" in cli("convert", results, "-o", mine, "--overwrite")[2]
    assert mine.read_text() == "mine"


def test_darwin_core_names_no_folder_unasked(named, card, tmp_path):
    site = shutil.copytree(card, tmp_path / "cards/roost-cave3")
    patch((128, 128, 128), 1).save(site / "grey.png")
    for number, options in enumerate([{}, {"combine": True, "threshold": 0.01}]):
        for photos in (site.parent, sorted(site.rglob("[ag]*.png"))):
            out = tmp_path / f"{number}{len(str(photos))}.csv"
            survey(named, photos, out, format="darwin-core", **options)
            assert rows(out) and "roost" not in out.read_text("utf-8")
    survey(named, site, out := tmp_path / "asked.csv", format="darwin-core", root=site.parent)
    assert rows(out)[0]["associatedMedia"] == "roost-cave3/DCIM/a.png"


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_identity_survives_keywords_dates_and_renaming(named, tmp_path, suffix):
    def results(name, **metadata):
        patch(COLOURS["green"], 60).save(photo := tmp_path / f"{name}{suffix}", **metadata)
        survey(named, photo, out := tmp_path / f"{name}.jsonl")
        return out

    before, after = results("a"), results("b", exif=tagged().tobytes(), comment="kingfisher")
    [p] = read_results(before)
    (sheet := tmp_path / "c.csv").write_text(
        f"id,verdict,name\n{animal_ids(p)[0]},confirmed,{p.name}"
    )
    for each in before, after:
        convert(each, each.with_suffix(".csv"), format="darwin-core", corrections=sheet)
    [one], [other] = rows(tmp_path / "a.csv"), rows(tmp_path / "b.csv")
    assert one["occurrenceID"] == other["occurrenceID"] and other["eventDate"]


def test_results_saved_from_a_spreadsheet(cli, named, card, tmp_path):
    survey(named, card, results := tmp_path / "r.csv", coordinates=True)
    lines = [list(rows(results)[0]), *(list(row.values()) for row in rows(results))]
    command = (
        "convert",
        tmp_path / "r.xlsx",
        "--coordinates",
        "--overwrite",
        "-o",
        tmp_path / "o.csv",
    )
    workbook(tmp_path / "r.xlsx", Results=lines)
    assert cli(*command)[0] == 0 and rows(tmp_path / "o.csv") == rows(results)
    lines[1][lines[0].index("latitude")] = 47123456
    workbook(tmp_path / "r.xlsx", Results=lines)
    code, _, err = cli(*command)
    assert code == 2 and "row 2: latitude cannot be 47123456" in err


def test_nothing_that_speciesid_draws_is_input(cli, model, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(photos, tmp_path / "card"))
    shutil.copy("red/0.png", long := f"red/{'é' * 124}.png")
    assert cli("explain", long, "red/1.png", "--model", model, "--class", "red")[0] == 0
    assert cli("explain", "red/1.png", "--model", model, "-o", "red/why.png")[0] == 0
    assert cli("evaluate", photos, "--model", model, "--plots", "blue")[0] == 0
    assert survey(model, ".", tmp_path / "r.csv").files == 19
    assert survey(model, ["red/why.png", "red/1.png"], tmp_path / "s.csv").files == 1
    assert finetune(".", tmp_path / "m", recipe="tiny").images == 18
