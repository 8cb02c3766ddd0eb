"""The bats task against a stand-in archive. Each test's cache is thrown away with it."""

import hashlib
import io
import zipfile
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from http.server import BaseHTTPRequestHandler

import pytest

from speciesid import load
from speciesid.plugin.registry import registry
from speciesid.training.recipes import find_recipe, with_settings
from support import COLOURS, SAMPLE, patch, records, serving, write_class

pytestmark = pytest.mark.usefixtures("fresh_home")

TABLE_1 = (262, 81, 143, 202, 268, 219, 143)
TABLE_5 = (120, 36, 61, 86, 128, 100, 59)
TEST = (59, 21, 30, 42, 62, 50, 30)
SHADES = [tuple(40 + 170 * (number >> bit & 1) for bit in range(3)) for number in range(7)]


@cache
def stand_in(train, test=TEST):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for split, counts, first in ("train", train, 0), ("test", test, 1000):
            for number, count in enumerate(counts):
                for seed in range(first, first + count):
                    name = f"Rhinolophid_part_7_classes/{split}/{number + 1}/{seed}.bmp"
                    with archive.open(name, "w") as file:
                        patch(SHADES[number], seed, (12, 12)).save(file, "BMP")
    return buffer.getvalue()


@pytest.fixture
def publish(monkeypatch):
    """Points the bats task at a loopback server, and at a recipe that takes seconds."""
    task, requests = registry().tasks.get("bats"), []
    quick = with_settings(find_recipe("tiny-tune"), {"epochs": 3, "batch_size": 32})
    monkeypatch.setitem(registry().recipes.items, task.recipe, quick)

    def serve(body, hashed=None, status=200):
        class Host(BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append(self.path)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body)

        hashed = hashed or body
        digest = hashlib.sha1(b"blob %d\0" % len(hashed) + hashed).hexdigest()
        url = servers.enter_context(serving(Host)) + "/bats.zip"
        archive = replace(task.archive, url=url, hash=f"git:{digest}")
        monkeypatch.setitem(registry().tasks.items, "bats", replace(task, archive=archive))
        return requests

    with ExitStack() as servers:
        yield serve


@pytest.mark.parametrize("counts", [TABLE_1, TABLE_5])
def test_first_use_downloads_trains_and_answers(cli, publish, tmp_path, counts):
    requests = publish(stand_in(counts))
    patch(SHADES[1], 5000).save(photo := tmp_path / "bat.png")
    code, out, err = cli("predict", photo, "--task", "bats", "--format", "jsonl")
    [record] = records(out)
    assert code == 0 and "no published weights" in err and "test split: top-1" in err
    assert record["name"] == "Rhinolophus luctus sensu lato"
    assert record["current_name"] == "Rhinolophus perniger"
    inferred, scope, count = record["notes"]
    assert "among 7 classes" in count
    assert "inferred" in inferred and "South China" in scope and "standard-angle" in scope
    [card] = tmp_path.glob("cache/models/*/README.md")
    assert inferred in card.read_text("utf-8")
    # With augmented copies in the archive, nothing of it may validate or calibrate.
    facts = load("bats").training
    assert ("held_out" in facts) == ("valid_loss" in facts["history"][0]) == (counts == TABLE_5)

    for format in ("table", "csv"):
        _, out, err = cli("predict", photo, "--task", "bats", "--format", format)
        assert inferred in out and "Rhinolophus perniger" in out and not err
    assert len(requests) == 1


def test_other_counts_stop_until_the_user_gives_names(cli, publish, tmp_path):
    publish(stand_in((9,) * 7, (2,) * 7))
    code, out, err = cli("predict", SAMPLE, "--task", "bats")
    assert (code, out) == (2, "") and "3: 9 train, 2 test" in err and "--taxa names.csv" in err
    assert not list(tmp_path.rglob("model.safetensors"))

    species = ["affinis", "sinicus", "pusillus", "pearsonii", "ferrumequinum", "luctus", "macrotis"]
    rows = [f"{number},Rhinolophus {name}" for number, name in enumerate(species, 1)]
    (names := tmp_path / "names.csv").write_text("\n".join(["label,scientific_name", *rows]))
    [archive] = tmp_path.glob("cache/archives/*.zip")
    command = ("finetune", archive, "--task", "bats", "--taxa", names, "--install", "bats")
    assert cli(*command, "--set", "epochs=20")[0] == 0
    answer = load("bats").predict(patch(SHADES[6], 5000))
    assert answer.name == "Rhinolophus macrotis sensu lato"
    assert len(answer.notes) == 2 and "inferred" not in answer.notes[0]


def test_the_papers_counts_in_another_order_are_not_named(cli, publish):
    publish(stand_in(TABLE_5[::-1], TEST[::-1]))
    assert "1: 59 train, 30 test" in cli("predict", SAMPLE, "--task", "bats")[2]


@pytest.mark.parametrize(("status", "cause"), [(200, "has the hash"), (503, "Cannot download")])
def test_a_failed_download_keeps_nothing_and_says_what_to_do(cli, publish, tmp_path, status, cause):
    publish(b"something else", hashed=b"the archive", status=status)
    code, _, err = cli("predict", SAMPLE, "--task", "bats")
    assert code == 2 and cause in err and "finetune ARCHIVE.zip" in err and "own photos" in err
    assert not list(tmp_path.glob("cache/archives/*"))


@pytest.mark.parametrize("recipe", ["bats-ca", "bats-paper"])
@pytest.mark.slow
def test_the_real_recipes_train_and_compile(cli, tmp_path, recipe):
    for colour in list(COLOURS)[:2]:
        write_class(tmp_path / "own" / colour, colour, range(8))
    options = ("--recipe", recipe, "--set", "epochs=2", "--set", "image_size=64")
    assert (
        cli("finetune", tmp_path / "own", "--task", "bats", "--install", "bats", *options)[0] == 0
    )
    compiled, eager = (
        load("bats", device=d).predict(SAMPLE, threshold=0) for d in ("cpu", "torch-cpu")
    )
    assert compiled.confidence == pytest.approx(eager.confidence, abs=0.05)
    assert compiled.name in COLOURS and "Scope" not in str(compiled.notes)


def test_a_photo_is_checked_before_the_download(cli, publish, tmp_path):
    requests = publish(stand_in(TABLE_5))
    (tmp_path / "bat.jpg").write_text("not a photo")
    code, _, err = cli("predict", tmp_path / "bat.jpg", "--task", "bats")
    assert code == 2 and "not a readable photo" in err and not requests


@pytest.mark.parametrize(
    ("forearm", "name", "fitting"),
    [(38, "Rhinolophus pusillus", 1), (50, None, 4), (20, None, 0)],
)
def test_without_the_archive_measurements_answer_as_a_key(cli, publish, forearm, name, fitting):
    publish(b"", status=404)
    command = ("predict", SAMPLE, "--task", "bats", "--format", "jsonl")
    code, out, _ = cli(*command, "--measure", f"forearm_mm={forearm}", "--top-k", 1)
    [record] = records(out)
    assert (code, record["name"], len(record["candidates"])) == (0, name, fitting)
    assert name or all(each["name"] in record["reason"] for each in record["candidates"])
    assert "photo was not used" in record["notes"][0] and cli(*command)[0] == 2
