import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speciesid import DataError, Taxon
from speciesid.taxonomy.names import NameIndex, name_key
from speciesid.taxonomy.table import read_taxa

CLEAN = "label,scientific_name,common_name\nGRIFFON,Gyps rueppelli,Rüppell's Vulture\n"


@given(st.text("abcdéüñßÅ ", min_size=1), st.sampled_from(["NFC", "NFD"]))
def test_keys_ignore_case_spacing_and_unicode_form(name, form):
    retyped = unicodedata.normalize(form, f" {name.upper().replace(' ', '  ')}\N{NO-BREAK SPACE}")
    assert name_key(retyped) == name_key(name) != name_key(name + "x")


def test_keys_ignore_curled_apostrophes():
    assert name_key("Abbott\N{RIGHT SINGLE QUOTATION MARK}s_Booby") == name_key("Abbott's Booby")


def test_a_label_means_one_class_and_a_species_all_of_its_classes():
    index = NameIndex([Taxon(n, "Columba livia", "Rock Dove") for n in ("WILD", "JACOBIN")])
    assert index.find("jacobin") == [1]
    assert index.find("Columba_livia") == index.find("rock-dove") == [0, 1]
    assert index.find("Columba") == []


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "My birds,,\n\n" + CLEAN.replace("scientific_name", "Scientific Name") + ",,\n",
        CLEAN.replace(",", " , "),
    ],
)
def test_tables_as_people_save_them(text, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode())
    expected = Taxon("GRIFFON", "Gyps rueppelli", "Rüppell's Vulture", "species")
    assert read_taxa(tmp_path / "t.csv") == [expected]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (b"a,b\n1,2\n", "header row"),
        (b"label,latin\n1,2\n", "gives no names"),
        (b"label,common_name,rank\nA,a,kind\n", "line 2: rank 'kind'"),
        (b"label,common_name\nA,a\na,b\n", "line 3: .* disagrees"),
        (b"label,common_name\nA,a,b\n", "more cells"),
    ],
)
def test_bad_tables(data, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(DataError, match=message):
        read_taxa(tmp_path / "t.csv")
