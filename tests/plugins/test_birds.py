import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import speciesid
from speciesid import Observation, SpeciesIdError
from speciesid.media.metadata import Metadata
from speciesid.pipeline import Options
from speciesid.pipeline.decide import decide
from speciesid.pipeline.ranges import checked_location
from support import SAMPLE, records, rows, tagged, write_class

HAMBURG, SYDNEY, SPAIN = (53.5, 9), (-33.9, 151.2), (39.123456, -5.654321)


def answer(birds, shares, location, time=None):
    """The record for a photo with these probabilities. The rest goes to an unrelated bird."""
    scores = np.zeros(len(birds.taxa), np.float32)
    for name, share in {"Apteryx australis": 1 - sum(shares.values()), **shares}.items():
        scores[birds.find(name)] = share
    options = Options.of(location=location)
    seen = birds.pipeline.weigh([Observation("x", scores=scores, metadata=Metadata(time))], options)
    return next(decide(seen, birds.pipeline.rules(options), birds.model, False))


def test_it_knows_every_species(birds):
    assert len(birds.taxa) == 11131 and {taxon.rank for taxon in birds.taxa} == {"species"}
    assert birds.predict(SAMPLE, location=SPAIN).name == "Upupa epops"


def test_a_place_settles_look_alikes(birds):
    shares = {"Cygnus buccinator": 0.6, "Cygnus cygnus": 0.399}
    assert answer(birds, shares, None).name == "Cygnus"
    p = answer(birds, shares, HAMBURG)
    assert (p.name, p.before.name, p.out_of_range) == ("Cygnus cygnus", "Cygnus", False)


@pytest.mark.parametrize("share", [0.76, 0.85, 0.95, 0.999])
def test_a_clear_vagrant_is_flagged_and_never_renamed(birds, share):
    p = answer(birds, {"Cygnus buccinator": share, "Cygnus cygnus": 0.9999 - share}, HAMBURG)
    assert p.name in ("Cygnus buccinator", "Cygnus") and p.out_of_range
    assert p.candidates[0].name == "Cygnus buccinator" and "out of range" in p.warnings[0]
    assert share < 0.999 or p.rank == "species"


def test_a_species_that_the_table_lacks_is_not_ruled_out(birds):
    p = answer(birds, {"Aythya baeri": 0.97, "Aythya ferina": 0.029}, HAMBURG)
    assert p.name == "Aythya baeri" and not p.out_of_range


def test_a_genus_that_the_source_pools_is_shared_out(birds):
    shares = {"Astur gentilis": 0.45, "Astur cooperii": 0.549}
    p = answer(birds, shares, HAMBURG)
    assert p.name == "Astur gentilis" and "most like Astur cooperii (54.9%)" in p.warnings[0]
    assert answer(birds, shares, (40, -74)).name == "Astur cooperii"


def test_the_date_counts(birds):
    shares = {"Apus apus": 0.5, "Turdus merula": 0.499}
    winter, summer = (
        {c.name: c.probability for c in answer(birds, shares, HAMBURG, time).candidates}[
            "Apus apus"
        ]
        for time in ("2026-01-10T12:00:00", "2026-06-10T12:00:00")
    )
    assert 0.1 < winter < 0.25 and summer > 0.35


@given(st.floats(-90, 90), st.floats(-180, 180))
def test_every_place_gives_weights(birds, latitude, longitude):
    place = checked_location(f"{latitude:.4f}, {longitude:.4f}")
    values = birds.pipeline.ranges.at(place).values
    assert 0 < values.min() <= values.max() <= 1


@pytest.mark.parametrize("text", ["33.9S 151.2E", "-33.9;151.2", "(\u221233.9°, 151.2°)"])
def test_places_as_people_write_them(text):
    assert checked_location(text) == SYDNEY


@pytest.mark.parametrize("bad", ["151.2,-33.9", "53,5,9,0", "Hamburg", "", (1,), True, (np.nan, 0)])
def test_a_bad_place_is_refused(birds, bad):
    with pytest.raises(SpeciesIdError, match="LAT,LON"):
        birds.predict_many([SAMPLE], location=bad)


def test_gps_is_used_and_stays_private(cli, birds, tmp_path):
    photo, out = tmp_path / "1.jpg", tmp_path / "r.jsonl"
    Image.open(SAMPLE).convert("RGB").save(photo, quality=95, exif=tagged(place=SPAIN))
    own, off = birds.predict(photo), birds.predict(photo, location=False)
    assert own.confidence > off.confidence and off.before is None
    assert birds.predict(photo, location=SYDNEY).out_of_range
    for options in ((), ("--location", "39.123456,-5.654321", "--overwrite")):
        code, _, err = cli("predict", photo, "--task", "birds", "-o", out, *options)
        stored = out.read_bytes() + (tmp_path / "r.jsonl.journal").read_bytes() + err.encode()
        assert code == 0 and b"39.12" not in stored and b"5.654" not in stored
    for other in (("--location", "-33.9,151.2"), ("--no-location",), ()):
        err = cli("predict", photo, "--task", "birds", "-o", out, *other)[2]
        assert "another --location." in err
    p = birds.predict(SAMPLE, location=SYDNEY, coordinates=True)
    assert (p.latitude, p.longitude) == SYDNEY


def test_the_hint_comes_once_and_the_table_has_the_best_guess(cli, photos):
    _, out, err = cli("predict", photos / "red", "--task", "birds")
    assert err.count("--location") == 1 and "Best guess" in out and out.count("unknown") == 6
    assert "--location" not in cli("predict", SAMPLE, "--task", "birds", "--no-location")[2]


def test_the_flag_survives_a_csv_file(cli, tmp_path):
    cli("predict", SAMPLE, "--task", "birds", "--location", "-33.9,151.2", "-o", tmp_path / "r.csv")
    speciesid.convert(tmp_path / "r.csv", tmp_path / "r.jsonl")
    assert rows(tmp_path / "r.csv")[0]["out_of_range"] == "yes"
    assert records((tmp_path / "r.jsonl").read_text())[0]["out_of_range"] is True


@pytest.mark.parametrize(
    ("language", "name"), [("de", "Wiedehopf"), ("de_AT.UTF-8", "Wiedehopf"), ("ZH", "戴胜")]
)
def test_names_in_other_languages(birds, language, name):
    p = birds.predict(SAMPLE, language=language, location=SPAIN)
    assert p.common_name == p.candidates[0].common_name == name


def test_an_unknown_language_lists_the_known(birds):
    with pytest.raises(SpeciesIdError, match="cs, cy, da, de"):
        birds.predict(SAMPLE, language="klingon")


@pytest.mark.parametrize("language", [None, "de"])
def test_lists_match_in_any_language_and_by_former_names(birds, language):
    names = ["2. Amsel", "HO\u0308CKERSCHWAN", "Charadrius dubius", "Mésange bleue", "Sula", "xyz"]
    names += ["Parus caeruleus", "Hoeckerschwan", "Eurasian Blackbird"]
    found = birds.checklist(names, language)
    assert found.unmatched == ("Sula", "xyz")
    assert found.labels == {
        "Turdus merula",
        "Cygnus olor",
        "Thinornis dubius",
        "Cyanistes caeruleus",
    }


def test_folder_names_match_too(tmp_path):
    write_class(tmp_path / "data/Amsel", "red", range(3))
    write_class(tmp_path / "data/Accipiter gentilis", "blue", range(3))
    speciesid.finetune(tmp_path / "data", tmp_path / "m", task="birds", recipe="tiny")
    model = speciesid.load(tmp_path / "m")
    assert {taxon.name for taxon in model.taxa} == {"Turdus merula", "Astur gentilis"}
    (tmp_path / "data/Amsel").rename(tmp_path / "data/Merle noir")
    assert speciesid.evaluate(model, tmp_path / "data").images == 6
    assert [s.common_name for s in model.species("merula", language="sv")] == ["koltrast"]


def test_the_species_command(cli, birds, model, tmp_path):
    out = cli("species", "hockerschwan", "--task", "birds", "--language", "de")[1]
    assert "Cygnus olor" in out and len(out.splitlines()) == 2
    out = cli("species", "--task", "birds", "--location", "53.5,9", "--csv")[1]
    names = [row["Species"] for row in csv.DictReader(io.StringIO(out))]
    assert 200 < len(names) < 400 and "Turdus merula" in names[:60] and "Pica hudsonia" not in names
    (tmp_path / "list.csv").write_text(out)
    assert birds.checklist(tmp_path / "list.csv").labels == set(names)
    assert "out of range" in cli("species", "emu", "--task", "birds", "--location", "53.5,9")[1]
    assert cli("species", "--model", model)[1].split() == ["Name", "blue", "green", "red"]
    assert cli("species", "zzz", "--model", model)[0] == 1
    assert "No plugin has ranges" in cli("species", "--model", model, "--location", "1,1")[2]


def test_other_animals_get_no_name(birds, real_data):
    photos = [*sorted((real_data / "butterflies/test").glob("*/*"))[::30], real_data / "monkeys"]
    assert {p.reason_code for p in birds.predict_many(photos)} == {"unfamiliar"}


@pytest.mark.slow
def test_birders_photos(birds, real_data):
    result = speciesid.evaluate(birds, real_data / "world/denmark", location=(56, 10))
    assert result.accuracy > 0.74 and result.answers.named_species > 0.45
    assert result.answers.species_precision > 0.93 and result.answers.precision > 0.96


@pytest.mark.slow
def test_all_else_works_with_it(birds, photos, tmp_path):
    best = speciesid.load("birds", quality="best")
    assert best.predict(SAMPLE, species_list=["Wiedehopf", "Amsel"]).name == "Upupa epops"
    assert birds.explain(SAMPLE).taxon.name == "Upupa epops"

    speciesid.finetune(photos, tmp_path / "more", extend="birds")
    more = speciesid.load(tmp_path / "more")
    assert more.predict(photos / "red/0.png").name == "red"
    assert more.predict(SAMPLE, location=SPAIN, language="de").common_name == "Wiedehopf"

    write_class(tmp_path / "data/red", "red", [90, 91])
    (tmp_path / "data/Upupa epops").mkdir()
    Image.open(SAMPLE).save(tmp_path / "data/Upupa epops/1.png")
    exported = speciesid.export(more, tmp_path / "out", data=tmp_path / "data")
    assert [each.accuracy for each in exported] == [1, 1]
    assert len(json.loads((tmp_path / "out/model.json").read_bytes())["taxa"]) == 11134
