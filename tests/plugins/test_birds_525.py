import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from speciesid import evaluate, load
from speciesid.models.tasks import classes_behind
from speciesid.plugin.registry import registry
from speciesid.taxonomy.table import read_taxa
from support import SAMPLE


def test_the_sample_by_every_route(birds_525):
    image = Image.open(SAMPLE)
    exif = Image.Exif()
    exif[0x0112] = 6
    image.rotate(90).convert("CMYK").save(turned := io.BytesIO(), "JPEG", exif=exif)
    routes = [SAMPLE, SAMPLE.read_bytes(), image, np.asarray(image), turned.getvalue()]
    for p in (*map(birds_525.predict, routes), *birds_525.predict_many(routes)):
        assert (p.name, p.common_name, p.rank) == ("Upupa epops", "Common Hoopoe", "species")


def test_the_head_was_built_from_the_shipped_table(birds_525):
    table = read_taxa(registry().tasks.get("birds-525").taxa)
    assert len(table) == 525 and set(table) == set(birds_525.taxa)
    stored = load(registry().tasks.get("birds-525").model).taxa
    assert [t.name for t in stored] == [t.name for t in birds_525.taxa]


def test_classes_that_are_not_species(birds_525):
    taxa = {taxon.label: (taxon.scientific_name, taxon.rank) for taxon in birds_525.taxa}
    assert taxa["CROW"] == ("Corvus", "genus")
    assert taxa["ALBATROSS"] == ("Diomedeidae", "family")
    assert taxa["LOONEY BIRDS"] == (None, "none")
    assert taxa["AMERICAN AVOCET"] == ("Recurvirostra americana", "species")


def test_every_name_is_accepted_by_avilist(birds_525, real_data):
    accepted = {(None, "none", None, None)}
    english = {}
    with (real_data / "avilist-2025.csv").open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            name, family, order = row["Scientific_name"], row["Family"], row["Order"]
            english[name] = row["English_name_AviList"]
            accepted |= {
                (name, "species", family, order),
                (name.split()[0], "genus", family, order),
            }
            accepted |= {(family, "family", family, order), (order, "order", None, order)}
    for taxon in birds_525.taxa:
        assert (taxon.scientific_name, taxon.rank, taxon.family, taxon.order) in accepted
        assert taxon.rank != "species" or taxon.common_name == english[taxon.name]


@pytest.mark.slow
def test_accuracy_on_the_test_split(birds_525, real_data):
    result = evaluate(birds_525, real_data / "birds525/test")
    assert result.images == 1575 and result.accuracy >= 0.97
    assert result.answers.named >= 0.93 and result.calibration_error <= 0.02


def test_other_animals_get_no_name(birds_525, real_data):
    photos = [real_data / "bats/portraits", real_data / "monkeys"]
    assert {p.status for p in birds_525.predict_many(photos)} == {"unknown"}


def test_it_is_the_released_model_and_says_that_it_is_a_closed_set(birds_525):
    p = birds_525.predict(SAMPLE)
    assert p.model == "birds-525@bcb3febdb974" and "closed set" in p.notes[0]
    assert len(classes_behind(replace(p, model="birds@bcb3febdb974"))) == 525


def test_its_survey_says_which_task_goes_on_with_it(cli, birds, tmp_path):
    command = ("predict", SAMPLE, "-o", tmp_path / "r.csv", "--task")
    cli(*command, "birds-525")
    assert "use --task birds-525" in cli(*command, "birds")[2]
