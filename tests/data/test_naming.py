"""Names mean what the user means."""

import shutil
import zipfile

import pytest

from speciesid import DataError, Task, finetune, load, survey
from speciesid.plugin.registry import registry
from support import COLOURS, patch, rows, workbook, write_class


def learn(tmp_path, labels, **options):
    for label, colour in zip(labels, COLOURS, strict=False):
        write_class(tmp_path / "data" / label, colour, range(3))
    options = options if "extend" in options else options | {"recipe": "tiny"}
    folder = finetune(tmp_path / "data", tmp_path / "m", **options).folder
    return {taxon.label: taxon for taxon in load(folder).taxa}


@pytest.mark.parametrize(
    "expected",
    [
        {"American Robin": "Turdus migratorius", "Purple_Finch": "Haemorhous purpureus"},
        {"AMERICAN ROBIN": "Turdus migratorius", "Tyto furcata": "Tyto furcata"},
        {"Oystercatcher": None, "Brewer Blackbird": "Euphagus cyanocephalus"},
        {"AMERICAN ROBIN": "Passeriformes", "OYSTER CATCHER": "Haematopus palliatus"},
    ],
)
def test_a_label_map_applies_only_to_its_data_set(tmp_path, expected):
    taxa = learn(tmp_path, expected, task="birds")
    assert {label: taxon.scientific_name for label, taxon in taxa.items()} == expected


def test_extending_goes_by_taxon_and_not_by_label(tmp_path):
    learn(tmp_path / "a", ["BREWERS BLACKBIRD", "AMERICAN ROBIN"], task="birds")
    (table := tmp_path / "t.csv").write_text(
        "label,scientific_name\nblackie,Euphagus cyanocephalus\nAmerican Robin,Turdus migratorius"
    )
    labels = ["Brewer Blackbird", "blackie", "American Robin"]
    taxa = learn(tmp_path / "b", labels, extend=tmp_path / "a/m", taxa=table)
    assert list(taxa) == ["AMERICAN ROBIN", "BREWERS BLACKBIRD", "American Robin"]


def test_labels_that_differ_in_where_digits_part(tmp_path):
    assert list(learn(tmp_path, ["1_12", "11_2", "112"])) == ["112", "11_2", "1_12"]


@pytest.mark.parametrize(
    ("written", "name", "rank"),
    [
        ("Danaus plexippus (Linnaeus, 1758)", "Danaus plexippus", "species"),
        ("Papilio machaon Linnaeus, 1758", "Papilio machaon", "species"),
        ("Bellis perennis L.", "Bellis perennis", "species"),
        ("Myotis daubentonii von Kuhl 1817", "Myotis daubentonii", "species"),
        ("Bombus (Pyrobombus) pratorum", "Bombus pratorum", "species"),
        ("Polygonia c-album", "Polygonia c-album", "species"),
        ("DANAUS_PLEXIPPUS", "Danaus plexippus", "species"),
        ("Motacilla alba yarrellii Gould, 1837", "Motacilla alba yarrellii", "subspecies"),
        ("Quercus robur L. subsp. robur", "Quercus robur robur", "subspecies"),
        ("Myotis sp.", "Myotis", "genus"),
        ("Sciuridae", "Sciuridae", "family"),
        ("Fagaceae Dumort.", "Fagaceae", "family"),
        ("Rodentia", "Rodentia", ""),
    ],
)
def test_scientific_names_reach_darwin_core(tmp_path, written, name, rank):
    table = workbook(tmp_path / "t.xlsx", Taxa=[["label", "scientific_name"], ["a", written]])
    learn(tmp_path, "ab", taxa=table)
    survey(
        tmp_path / "m", tmp_path / "data/a/0.png", tmp_path / "o", format="darwin-core", threshold=0
    )
    [row] = rows(tmp_path / "o")
    assert (row["scientificName"], row["taxonRank"]) == (name, rank)


def test_a_tasks_table_names_its_ready_model(model, photos, tmp_path):
    (table := tmp_path / "t.csv").write_text(
        "label,scientific_name,family,family_common_name\nred,Rubra una,Calidae,Warm ones\n"
        "green,Viridis una,Calidae,Warm ones\nblue,Caerulea una,Frigidae,\n"
    )
    with registry().tasks.including(Task(name="hues", model=model, taxa=table)):
        hues = load("hues")
    assert hues.predict(photos / "red/0.png").name == "Rubra una"
    torn = hues.predict(patch((120, 120, 20), 1), threshold=0.93)
    assert torn.status == "unknown" or (torn.name, torn.common_name) == ("Calidae", "Warm ones")
    assert hues.predict(photos / "red/0.png").model[5:] != load(model).predict(b"").model[-12:]


def test_a_family_answer_has_its_common_name(birds_525, real_data):
    found = birds_525.predict_many(real_data / "field-dev/unlisted/Argya striata")
    families = [
        p
        for p in [*found, *birds_525.predict_many(real_data / "world/denmark")]
        if p.rank == "family"
    ]
    assert families and all(p.common_name and p.kingdom == "Animalia" for p in families)


@pytest.mark.parametrize(
    ("text", "labels", "unmatched"),
    [
        ("Upupa epops_Eurasian Hoopoe\nRaphus cucullatus_Dodo", {"HOOPOES"}, 1),
        ("Hoopoe\nDodo\n\nSpecies:\nEmu", {"HOOPOES", "EMU"}, 1),
        ("Common Name,Scientific Name\nAmerican Barn Owl,Tyto furcata", {"BARN OWL"}, 0),
        ("oystercatcher sp.\ncrow sp.\nEmu", {"CROW", "EMU"}, 1),
        ("Red-tailed Hawk (calurus/alascensis)", {"RED TAILED HAWK"}, 0),
        ("Buteo jamaicensis calurus/alascensis\nEmu/Ostrich", {"RED TAILED HAWK"}, 1),
        ("Common Name,Scientific Name\nBlack Vulture,Aegypius monachus\nEmu,", {"EMU"}, 1),
        ("Black Vulture (Aegypius monachus)\nEmu (Domestic type)", {"EMU"}, 1),
        ("Mallard,Upupa epops\nEmu,", {"HOOPOES", "EMU"}, 0),
        ("Common Name,Scientific Name\nMallard,Nettion platyrhyncha", {"MALLARD DUCK"}, 0),
    ],
)
def test_species_lists(birds_525, tmp_path, text, labels, unmatched):
    (path := tmp_path / "list.txt").write_text(text)
    result = birds_525.checklist(path)
    assert (result.labels, len(result.unmatched)) == (labels, unmatched)


def test_a_bar_chart_is_read_and_reported_briefly(cli, photos, tmp_path):
    lines = ["Number of taxa: \t301", "\tJan\t\t\t\tFeb", "Sample Size:" + "\t12.0" * 48]
    names = [f"Bird {'abcdefghij'[n % 10]}{'x' * (n // 10)}" for n in range(300)]
    lines += [name + "\t1.0E-4" * 48 for name in [*names, 'Emu (<em class="sci">Dromaius x</em>)']]
    (path := tmp_path / "chart.txt").write_text("\n".join(lines))
    code, _, err = cli("predict", photos / "red/0.png", "--task", "birds", "--species-list", path)
    assert code == 0 and "names 1 of" in err and "no class (300)" in err
    assert max(map(len, err.splitlines())) <= 100


def zipped(tmp_path, folders):
    for seed, folder in enumerate(folders):
        write_class(tmp_path / "data" / folder, (220, 220, 40 + 150 * seed), range(3))
    return shutil.make_archive(tmp_path / "new", "zip", tmp_path / "data")


@pytest.mark.parametrize(
    ("folders", "labels"),
    [
        (["New species/visit1", "New species/visit2"], ["New species"]),
        (["photos/New species/2026-05-01"], ["New species"]),
        (["new/one", "new/two"], ["one", "two"]),
    ],
)
def test_a_zip_of_one_class_with_subfolders(model, tmp_path, folders, labels):
    finetune(zipped(tmp_path, folders), tmp_path / "m", extend=model)
    assert [taxon.label for taxon in load(tmp_path / "m").taxa[3:]] == labels


def test_a_zip_that_could_be_one_class_or_two(model, tmp_path):
    with pytest.raises(DataError, match="could be one class, or a folder of the classes"):
        finetune(zipped(tmp_path, ["Moth/garden", "Moth/wood"]), tmp_path / "m", extend=model)


def test_a_zip_with_names_in_a_windows_code_page(photos, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as file:
        file.write(photos / "red/0.png", "R#dhals/0.png")
    path.write_bytes(path.read_bytes().replace(b"R#dhals", "Rødhals".encode("cp850")))
    with pytest.raises(DataError, match="old Windows encoding"):
        finetune(path, tmp_path / "m", recipe="tiny")


def test_discarded_in_any_case_is_not_learnt(photos, tmp_path):
    lines = [
        [str(p), p.parent.name, {"0": "Discarded", "1": "DISCARDED"}.get(p.stem)]
        for p in photos.glob("*/*")
    ]
    table = workbook(
        tmp_path / "c.xlsx", Notes=[["Mine"]], Photos=[["Path", "Label", "Verdict"], *lines]
    )
    assert finetune(table, tmp_path / "m", recipe="tiny").images == 12
