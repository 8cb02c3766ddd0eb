"""Sidecars, folders and workbooks."""

import json
import shutil
import subprocess
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speciesid import Frame, SpeciesIdError, convert, review, survey
from speciesid.formats import read_results
from speciesid.formats.folders import _folder_name
from speciesid.formats.xmp import write_xmp
from speciesid.media.find import find_photos
from speciesid.plugin.contracts import Layout
from speciesid.records import animal_ids
from support import COLOURS, patch, rows, write_burst

KINGFISHER = ["Coraciiformes", "Alcedinidae", "Alcedo", "Alcedo atthis", "Eisvogel"]
EDITED = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about=""
 xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"
 xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/"
 crs:Exposure2012="+0.35" crs:Note="a&#xA;b"
 xmlns:exif="http://ns.adobe.com/exif/1.0/" exif:GPSLatitude="47,6.0N"
 xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:digiKam="http://www.digikam.org/ns/1.0/">
<dc:subject><rdf:Bag><rdf:li>Föhr</rdf:li><rdf:li>Alcedo</rdf:li></rdf:Bag></dc:subject>
<digiKam:TagsList><rdf:Seq><rdf:li>Trips/Föhr</rdf:li></rdf:Seq></digiKam:TagsList>
</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>"""


@pytest.fixture
def results(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_burst(Path("a"), {0: "red", 1: "red"})
    write_burst(Path("b"), {0: "red"}, start=2)[0].rename("b/00.jpg")
    survey(model, ["a", "b"], "r.csv", coordinates=True)
    return Path("r.csv")


def verdict(results, name):
    first = animal_ids(next(read_results(results)))[0]
    Path("c.csv").write_text(
        f"id,verdict,name\n{first},{'corrected' if name else 'discarded'},{name}"
    )
    return "c.csv"


def tags(path):
    if not shutil.which("exiftool"):
        pytest.skip("there is no exiftool on PATH")
    [found] = json.loads(subprocess.check_output(["exiftool", "-j", "-validate", "-xmp:all", path]))
    del found["SourceFile"], found["Validate"]
    return found


def test_a_sidecar_keeps_all_but_speciesid_s_own_keywords(results):
    (sidecar := Path("a/00.jpg.xmp")).write_text(EDITED, "utf-8")
    before, photo = tags(sidecar), Path("a/00.jpg").read_bytes()
    convert(results, format="xmp", corrections=verdict(results, "Alcedo atthis"), language="de")
    after = tags(sidecar)
    assert set(after["Subject"]) == {"Föhr", *KINGFISHER}
    assert after["HierarchicalSubject"] == "|".join(KINGFISHER)
    assert after["TagsList"] == ["Trips/Föhr", "/".join(KINGFISHER)]
    assert tags("b/00.jpg.xmp")["Subject"] == "red" and "GPSLatitude" not in tags("b/00.jpg.xmp")
    written = Path("b/00.jpg.xmp").stat().st_mtime_ns
    convert(results, format="xmp", corrections=verdict(results, "Paridae"))
    assert {"Alcedo", "Paridae"} < set(
        tags(sidecar)["Subject"]
    ) and "Eisvogel" not in sidecar.read_text()
    convert(results, format="xmp", corrections=verdict(results, ""))
    assert tags(sidecar) == before and Path("a/00.jpg").read_bytes() == photo
    assert Path("b/00.jpg.xmp").stat().st_mtime_ns == written


def test_a_new_sidecar_hides_no_rating_and_has_no_place(cli, model, results):
    patch(COLOURS["blue"], 1).save("tagged.jpg", xmp=EDITED.encode())
    assert cli("predict", "tagged.jpg", "--model", model, "--format", "xmp")[:2] == (0, "")
    found = tags("tagged.jpg.xmp")
    assert (found["Rating"], found["Subject"]) == (4, ["Föhr", "Alcedo", "blue"])
    assert "GPSLatitude" not in found


def test_raw_files_guesses_damage_and_other_photos(model, results):
    raw = replace(next(read_results(results)), path="a/00.CR2")
    Path(raw.path).touch()
    write_xmp([raw, replace(raw, path="a/00.jpg", name="x")], None, Layout(top_k=1, to_file=False))
    assert [tags(f"a/00{end}.xmp")["Subject"] for end in ("", ".CR2", ".jpg")] == [
        "red",
        "red",
        "x",
    ]
    survey(model, "b", format="xmp", threshold=1)
    assert not list(Path("b").glob("*.xmp"))
    Path("a/01.jpg.xmp").write_text("<broken")
    patch(COLOURS["blue"], 5).save("b/00.jpg")
    with pytest.raises(SpeciesIdError, match=r"01\.jpg\.xmp \(it is not well-formed"):
        convert(results, format="xmp")
    assert Path("a/01.jpg.xmp").read_text() == "<broken" and not list(Path("b").glob("*.xmp"))
    convert(results, "elsewhere", format="xmp")
    assert Path("elsewhere/b/00.jpg.xmp").exists()


@pytest.mark.parametrize("link", [False, True])
def test_folders_replace_nothing(results, link):
    Path("out/red").mkdir(parents=True)
    Path("out/red/01.jpg").write_text("mine")
    for _ in range(2):
        convert(results, "out", format="folders", link=link)
    files = list(Path("out/red").iterdir())
    wanted = {b"mine", *(path.read_bytes() for path in Path().glob("[ab]/*"))}
    assert len(files) == 4 and {path.read_bytes() for path in files} == wanted
    assert sum(path.is_symlink() for path in files) == 3 * link
    convert(results, "a/sorted", format="folders")
    assert len(find_photos(["a"])) == 2 and len(find_photos(["a/sorted"])) == 3
    convert(results, "odd", format="folders", corrections=verdict(results, "../x"))
    assert {path.name for path in Path("odd").iterdir()} == {".speciesid-copies", "_._x", "red"}
    assert not Path("x").exists()


@given(st.one_of(st.text(), st.text("./\\ :aux")))
def test_any_label_is_one_folder(label):
    name = _folder_name(label)
    assert Path(name).parts == (name,) and name[0] != "." and len(name.encode()) < 255


def test_a_workbook_is_typed_and_reads_back(results):
    convert(results, "r.xlsx", corrections=verdict(results, "=1+1"), coordinates=True, events=0)
    book = openpyxl.load_workbook("r.xlsx")
    first, second = (
        {h.value: c for h, c in zip(book.active[1], book.active[n], strict=True)} for n in (2, 3)
    )
    assert (first["name"].value, first["name"].data_type) == ("=1+1", "s")
    assert second["captured_at"].value == datetime(2026, 5, 17, 6, 30, 1)
    assert 0 < second["confidence"].value <= 1 and second["latitude"].value == 5
    assert [(row[0], row[5]) for row in book["Counts"].values] == [
        ("name", "records"),
        ("red", 2),
        ("=1+1", 1),
    ]
    convert("r.xlsx", "back.csv", coordinates=True)
    convert(results, "direct.csv", corrections="c.csv", coordinates=True, events=0)
    assert rows("back.csv") == rows("direct.csv") and review("r.xlsx").exists()
    book.active["C3"], book.active["B3"] = "Lynx rufus", "unknown"
    book.save("edited.xlsx")
    with pytest.raises(SpeciesIdError, match="row 3: the name does not agree"):
        convert("edited.xlsx", "edited.csv")
    convert(results, "plain.xlsx")
    assert "latitude" not in next(openpyxl.load_workbook("plain.xlsx").active.values)


def test_a_long_event_fits_a_workbook_and_a_csv(results):
    frames = tuple(Frame(f"site a/{n} .jpg", "2026-05-17T06:30:00", True) for n in range(4000))
    Path("long.jsonl").write_text(
        json.dumps(replace(next(read_results(results)), frames=frames).to_dict())
    )
    for name in ("long.xlsx", "long.csv"):
        convert("long.jsonl", name)
        assert next(read_results(Path(name))).frames == frames
