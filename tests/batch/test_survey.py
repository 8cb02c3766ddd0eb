import io
import os
import random
import shutil
import sqlite3
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from speciesid import SpeciesIdError, load, survey
from speciesid.batch.journal import open_journal
from speciesid.pipeline import Pipeline
from support import (
    COLOURS,
    detection,
    detector_file,
    finish,
    patch,
    records,
    rows,
    start,
    tagged,
    write_class,
)

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, limits and odd names")


@pytest.fixture
def card(photos, tmp_path):
    return shutil.copytree(photos, tmp_path / "card")


@pytest.fixture(scope="module")
def many(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    sources = sorted(photos.glob("*/*.png"))
    for number in range(3000):
        shutil.copy(sources[number % len(sources)], folder / f"é{number}.png")
    (folder / "é1500.png").write_bytes(b"no photo")
    return folder


@pytest.fixture
def stop_after(monkeypatch):
    """Presses Ctrl-C after so many photos of the next run."""
    real = Pipeline.run

    def arm(count):
        def answer(*args):
            monkeypatch.setattr(Pipeline, "run", real)
            results = real(*args)
            yield from (next(results) for _ in range(count))
            raise KeyboardInterrupt

        monkeypatch.setattr(Pipeline, "run", answer)

    return arm


@posix
def test_a_messy_card(cli, model, card):
    odd = card / os.fsdecode(b"caf\xe9.JPG")
    patch(COLOURS["red"], 70).save(odd, "JPEG", quality=95)
    (card / "cut.png").write_bytes((card / "red/0.png").read_bytes()[:500])
    (card / "dangling.jpg").symlink_to("nowhere")
    (card / "self.jpg").symlink_to("self.jpg")
    (card / "red/loop").symlink_to(card)
    for name in ("empty.jpg", "._a.jpg", ".DS_Store", "THUMBS.DB", "a.jpg.xmp", "a.wav"):
        (card / name).touch()
    code, out, err = cli("predict", card, "--model", model, "--format", "jsonl")
    assert code == 1 and "Skipped 5 files" in err and "3 hidden or system" in err
    assert "23 files. Records: 19 named, 0 unknown, 4 unreadable" in err and "7        red" in err
    names = {record["path"]: record["name"] for record in records(out)}
    assert all(names[str(path)] == path.parent.name for path in card.glob("*/?.png"))
    assert names[str(odd)] == "red"
    assert cli("predict", card, "--model", model, "-o", card / "out.csv")[0] == 1


def test_patterns_and_stdin(cli, model, card, monkeypatch):
    def paths(*given, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        out = cli("predict", *given, "--model", model, "--format", "jsonl")[1]
        return [record["path"].replace(os.sep, "/") for record in records(out)]

    monkeypatch.chdir(card)
    shutil.copy("red/0.png", "red/[1].PNG")
    (card / "red/._0.png").touch()
    assert paths("**/0.png") == ["blue/0.png", "green/0.png", "red/0.png"]
    assert paths("red/[1].PNG", "red/._0.png") == ["red/[1].PNG"]
    assert len(paths("red/*.png")) == len(paths("r*")) == 7
    expected = ["red/1.png", "blue/0.png", "gone.png"]
    assert paths("-", stdin=b'\xef\xbb\xbfred/1.png\r\n\r\n"blue/0.png"\r\ngone.png') == expected
    assert paths("-", stdin=b"red\0red/._0.png\0red/1.png\0blue/0.png\0gone.png\0") == expected


@pytest.mark.parametrize("format", ["csv", "jsonl", "megadetector", "table"])
def test_ctrl_c_then_changes_then_the_same_command(cli, model, card, stop_after, format):
    out = card.with_name("out")
    command = ("predict", card, "--model", model, "--format", format, "-o")
    stop_after(10)
    assert cli(*command, out)[0] == 130
    shutil.copy(card / "red/3.png", card / "blue/0.png")
    shutil.copy(card / "red/3.png", card / "blue/00.png")
    (card / "blue/1.png").unlink()
    code, _, err = cli(*command, out)
    assert code == 0 and "8 already done, 1 changed, 1 gone but kept" in err
    assert "blue/1.png" in out.read_text("utf-8") and cli(*command, out, "--overwrite")[0] == 0
    cli(*command, whole := card.with_name("whole"))
    assert out.read_bytes() == whole.read_bytes()


def test_other_options_or_another_model_are_noticed(cli, model_copy, card, stop_after):
    command = ("predict", card, "--model", model_copy, "-o", out := card.with_name("out.jsonl"))
    stop_after(10)
    cli(*command)
    before = out.read_bytes()
    assert "has not finished" in cli("convert", out, "-o", card / "x.csv")[2]
    code, _, err = cli(*command, "--threshold", 0.9, "--no-crop")
    assert code == 2 and "another --threshold (0.5), --crop (True)" in err
    with (model_copy / "config.json").open("a") as file:
        file.write("\n")
    assert "another model" in cli(*command)[2] and out.read_bytes() == before
    code, _, err = cli(*command, "--overwrite")
    assert code == 0 and "Resuming" not in err and len(records(out.read_text())) == 18


def test_finished_results_are_only_ever_added_to(model, card):
    model, out = load(model), card.with_name("out.csv")
    survey(model, card / "red", out)
    assert survey(model, [card / "red", card / "blue", card / "red/0.png"], out).counts["red"] == 6
    before = out.read_bytes()
    with pytest.raises(SpeciesIdError, match="12 photos that have changed or gone"):
        survey(model, card / "green", out)
    (card / "red/0.png").unlink()
    with pytest.raises(SpeciesIdError, match="changed or gone"):
        survey(model, card, out)
    for edited in before + b"my note", before.replace(b",red,", b",RED,"), before[:-5]:
        out.write_bytes(edited)
        with pytest.raises(SpeciesIdError, match="not as speciesid left it"):
            survey(model, card, out)
        assert out.read_bytes() == edited


def test_a_journal_that_is_foreign_or_in_use(model, card):
    out, journal = card.with_name("out.csv"), card.with_name("out.csv.journal")
    journal.write_text("Dear diary, " * 20)
    with pytest.raises(SpeciesIdError, match="not a journal"):
        survey(model, card, out, overwrite=True)
    assert journal.read_text().startswith("Dear diary")
    journal.unlink()
    with open_journal(out, {}), pytest.raises(SpeciesIdError, match="Another run"):
        survey(model, card, out)
    with closing(sqlite3.connect(journal)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(SpeciesIdError, match="newer speciesid"):
        survey(model, card, out)


def size(path):
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0


@posix
@pytest.mark.slow
def test_kills_at_random_moments(model, many, tmp_path):
    survey(model, many, whole := tmp_path / "whole.csv")
    out, chance = tmp_path / "out.csv", random.Random(0)
    draft = tmp_path / ".out.csv.draft"
    for turn in range(1, 11):
        # Some runs die on new photos, and some while writing out those already done.
        goal, before = chance.uniform(0.5, 1) * turn / 10 * size(whole), size(out)
        draft.unlink(missing_ok=True)
        with start("-m", "speciesid", "predict", many, "--model", model, "-o", out) as process:
            while process.poll() is None and size(draft) < goal and size(out) <= max(goal, before):
                time.sleep(chance.random() / 300)
            process.send_signal(chance.choice([9, 9, 15, 2]))
            code, _, err = finish(process)
        assert code != 2, err
        assert whole.read_bytes().startswith(out.read_bytes()) and size(out) >= before
    assert survey(model, many, out).counts.total() == 2999
    assert out.read_bytes() == whole.read_bytes()


FULL_DISK = """
import resource, sys
from speciesid.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000,) * 2)
main()
"""


@posix
@pytest.mark.slow
def test_a_full_disk(cli, model, many, tmp_path):
    survey(model, many, whole := tmp_path / "whole.jsonl")
    command = ("predict", many, "--model", model, "-o", out := tmp_path / "out.jsonl")
    code, _, err = finish(start("-c", FULL_DISK, *command))
    assert code == 2 and "disk has room" in err and "Traceback" not in err
    assert "already done" in cli(*command)[2]
    assert out.read_bytes() == whole.read_bytes()


def test_a_photo_that_vanishes_during_the_run(model, card, monkeypatch):
    real = Pipeline.run
    monkeypatch.setattr(Pipeline, "run", lambda *a: (card / "green/2.png").unlink() or real(*a))
    summary = survey(model, card, card / "out.csv")
    assert list(summary.unreadable) == [str(card / "green/2.png")]
    assert summary.counts == {"red": 6, "green": 5, "blue": 6}


@posix
def test_writing_to_a_stream_needs_no_journal(model, card, capfd):
    survey(model, card / "red", "/dev/stdout", format="jsonl")
    assert len(records(capfd.readouterr().out)) == 6
    assert not os.path.lexists("/dev/stdout.journal")


def add_earlier_folder(card):
    for colour in COLOURS:
        write_class(card / "aaa" / colour, colour, range(20, 24))


@pytest.mark.parametrize("options", [(), ("--overwrite", "--top-k", 2)])
def test_a_finished_result_stays_until_a_complete_one_replaces_it(
    cli, model, card, stop_after, options
):
    command = ("predict", card, "--model", model, "-o", out := card.with_name("r.csv"))
    cli(*command)
    finished = out.read_bytes()
    add_earlier_folder(card)
    stop_after(5)
    assert cli(*command, *options)[0] == 130 and out.read_bytes() == finished
    shutil.move(card / "red", archive := card.with_name("archive"))
    assert cli(*command)[0] == 2 and out.read_bytes() == finished
    shutil.move(archive, card / "red")
    assert f"{5 if options else 23} already done" in cli(*command, *options)[2]
    assert len(rows(out)) == 30 and not list(out.parent.glob(".*"))


def test_an_unfinished_result_never_shrinks(cli, model, card, stop_after, monkeypatch):
    monkeypatch.setattr("speciesid.batch.result_file._SECONDS_BETWEEN_SAVES", -1)
    command = ("predict", card, "--model", model, "-o", out := card.with_name("r.csv"))
    stop_after(15)
    cli(*command)
    add_earlier_folder(card)
    stop_after(3)
    cli(*command)
    assert len(rows(out)) == 15
    shutil.rmtree(card / "blue")
    assert cli(*command)[0] == 0 and len(rows(out)) == 30


def test_a_photo_that_became_unreadable_keeps_its_row(cli, model, card):
    command = ("predict", card, "--model", model, "-o", out := card.with_name("r.csv"))
    cli(*command)
    finished = out.read_bytes()
    (card / "red/0.png").write_text("no photo")
    assert "Kept the earlier answer" in cli(*command)[2] and out.read_bytes() == finished


@posix
def test_a_rerun_on_a_full_disk_loses_nothing(model, many, tmp_path):
    survey(model, many, out := tmp_path / "out.jsonl")
    finished = out.read_bytes()
    code, _, err = finish(start("-c", FULL_DISK, "predict", many, "--model", model, "-o", out))
    assert code == 2 and "out.jsonl" in err and out.read_bytes() == finished


@pytest.mark.parametrize("copy", [shutil.copy2, shutil.copy], ids=["same times", "new times"])
@pytest.mark.parametrize("relative", [False, True])
def test_a_moved_project_resumes(cli, model, photos, tmp_path, monkeypatch, copy, relative):
    def predict(project):
        monkeypatch.chdir(project)
        card = "card" if relative else project / "card"
        return cli("predict", card, "--model", model, "-o", "r.csv")

    shutil.copytree(photos, tmp_path / "old/card")
    predict(tmp_path / "old")
    add_earlier_folder(
        shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=copy) / "card"
    )
    code, _, err = predict(tmp_path / "new")
    assert code == 0 and "Resuming: 18 already done." in err
    paths = [Path(row["path"]).absolute() for row in rows("r.csv")]
    assert paths == sorted(tmp_path.glob("new/card/**/*.png"))


def test_another_card_with_the_same_names_and_times_is_not_resumed(
    cli, model, tmp_path, monkeypatch
):
    for site, colour in ("a", "red"), ("b", "blue"):
        (tmp_path / site).mkdir()
        monkeypatch.chdir(tmp_path / site)
        patch(COLOURS[colour], 0).save("1.bmp")
        os.utime("1.bmp", (0, 0))
        code, _, err = cli("predict", ".", "--model", model, "-o", tmp_path / "r.csv")
    assert code == 2 and "changed or gone" in err and rows(tmp_path / "r.csv")[0]["name"] == "red"


@posix
def test_a_closed_pipe_is_no_failure_and_a_full_one_is_named(model, many):
    command = ("-m", "speciesid", "predict", many, "--model", model, "--format", "csv")
    with start(*command) as process:
        process.stdout.readline()
        process.stdout.close()
        assert "Error" not in process.stderr.read() and process.wait() == 0
    if Path("/dev/full").exists():
        code, _, err = finish(start(*command, "-o", "/dev/full"))
        assert code == 2 and "/dev/full: No space" in err


def test_keywords_and_new_names_change_no_row(cli, model, tmp_path):
    (card := tmp_path / "card").mkdir()
    for number in range(3):
        patch(COLOURS["red"], number).save(card / f"{number}.jpg")
    command = ("predict", card, "--model", model, "-o", out := tmp_path / "r.csv")
    cli(*command)
    before = [row["photo_id"] for row in rows(out)]
    for number in range(3):
        patch(COLOURS["red"], number).save(card / f"{number}.jpg", exif=tagged())
    (card / "2.jpg").rename(card / "3.jpg")
    assert cli(*command)[0] == 0
    assert [row["photo_id"] for row in rows(out) if row["captured_at"]] == before


def test_a_renamed_folder_that_loses_its_boxes_is_not_counted_twice(cli, model, card, stop_after):
    boxes = {str(path.relative_to(card)): [detection(0.1)] for path in card.glob("*/*.png")}
    command = ("predict", card, "--model", model, "--boxes", detector_file(card / "md.json", boxes))
    stop_after(15)
    out = card / "r.csv"
    assert cli(*command, "-o", out)[0] == 130
    (card / "blue").rename(card / "blue-2024")
    assert cli(*command, "-o", out)[0] == 0 and len(rows(out)) == 18
