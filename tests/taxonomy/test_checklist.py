import pytest
from hypothesis import given
from hypothesis import strategies as st

from speciesid import DataError, Taxon, load
from support import SAMPLE, answer_to, records

EBIRD = """Submission ID,Common Name,Scientific Name,Count,Location
S1,Eurasian Hoopoe,Upupa epops,2,"Marsh, north"
S1,Dark-eyed Junco (Slate-colored),Junco hyemalis hyemalis/carolinensis,X,Mallard
S2,Dodo,Raphus cucullatus,1
S2,Eurasian Hoopoe,Upupa epops,1
"""


@pytest.mark.parametrize(
    "text",
    [
        EBIRD,
        "Upupa epops\nJunco hyemalis\nDodo",
        "\ufeff# My patch\r\n\r\n1. HOOPOE\r\n2) dark eyed junco\r\n3. Dodo\r\n",
        "- Common Hoopoe (Upupa epops)\n- Snowbird - Junco hyemalis\n- Dodo",
        "Upupa epops Linnaeus, 1758\nJunco hyemalis oreganus\nDodo",
        "Hoopoe, Dark-eyed Junco, Dodo",
        "X Hoopoe\n2x Hoopoe\nHoopoe x2\nJunco, Dark-eyed\nDodo X",
        "Hoopoe, Dark-eyed Junco,\nDodo, Upupa epops",
        "Wiedehopf;Upupa epops;3\nJunko;Junco hyemalis;1\nDodo;Raphus cucullatus;0",
        "Trip list\nSpecies\tCount\nEurasian Hoopoe\t2\nDark-eyed Junco\t1\nDodo\t1",
    ],
)
def test_lists_as_people_save_them(birds_525, tmp_path, messages, text):
    (path := tmp_path / "list.txt").write_bytes(text.encode())
    result = birds_525.checklist(path)
    assert result.labels == {"HOOPOES", "DARK EYED JUNCO"}
    assert len(result.unmatched) == 1 and "Dodo" in messages()


def test_aliases_genera_and_hybrids(birds_525):
    names = ["Grus canadensis", "Corvus corax", "Rock Pigeon", "Mallard x American Wigeon (hybrid)"]
    result = birds_525.checklist([*names, "Anas platyrhynchos x Anas acuta", "Anas acuta/crecca"])
    assert len(result.unmatched) == 3
    assert result.labels == {
        "SANDHILL CRANE",
        "CROW",
        "ROCK DOVE",
        "JACOBIN PIGEON",
        "FRILL BACK PIGEON",
    }


@pytest.mark.parametrize("names", [[], ["Dodo"]])
def test_a_list_that_names_nothing_is_refused(birds_525, names):
    with pytest.raises(DataError, match="No name on the species list"):
        birds_525.predict(SAMPLE, species_list=names)


def test_a_clear_photo_of_an_excluded_species(cli, birds_525, tmp_path):
    (path := tmp_path / "list.txt").write_text("Northern Flicker\nMallard\n")
    command = ("predict", SAMPLE, "--task", "birds-525", "--species-list", path)
    [record] = records(cli(*command, "--format", "jsonl")[1])
    assert record["status"] == "unknown" and record["before"]["name"] == "Upupa epops"
    assert {c["label"] for c in record["candidates"]} == {"NORTHERN FLICKER", "MALLARD DUCK"}
    assert "Most like Upupa epops" in cli(*command)[1]
    assert cli(*command, "-o", path, "--overwrite")[0] == 2 and "Mallard" in path.read_text()


def answer(model, scores, threshold=None, names=("green", "red")):
    return answer_to(load(model), scores, threshold, names)


def test_the_list_settles_a_doubt(model):
    p = answer(model, [0.5, 0.48, 0.02], threshold=0.8)
    assert (p.before.name, p.name) == (None, "green")
    # With species on the list that the model lacks, the doubt may be well founded.
    assert answer(model, [0.5, 0.48, 0.02], 0.8, ["green", "red", "teal", "cyan"]).name is None


@given(st.floats(0.8, 1), st.floats(0, 1), st.floats(0, 1))
def test_the_list_never_renames_a_clear_photo(model, blue, split, threshold):
    assert load(model).taxa[0] == Taxon("blue")
    scores = [blue, (1 - blue) * split, (1 - blue) * (1 - split)]
    assert answer(model, scores, threshold).status == "unknown"
