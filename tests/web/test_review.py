"""The review page, in a real browser."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from speciesid import SpeciesIdError, convert, finetune, load, review, survey
from speciesid.media.find import find_photos
from support import COLOURS, patch, records, tagged, write_class

HOSTILE = '=<img src=x onerror="window.hacked=1"><!--<script>'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (program := os.environ.get("SPECIESID_TEST_BROWSER") or shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH, and SPECIESID_TEST_BROWSER is not set")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a page offline, and fails the test on any script error or refused resource."""
    problems = []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message))
        yield lambda path: page.goto(path.as_uri()) and page
    assert not problems


@pytest.fixture
def results(model, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(photos, "card")
    survey(model, "card", "results.csv")
    return tmp_path / "results.csv"


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def download(page):
    with page.expect_download() as saved:
        page.click("#download")
    return shutil.copy(saved.value.path(), "corrections.csv")


def test_reviewing_by_keyboard_teaches_a_model(visit, results, photos, tmp_path):
    page = visit(review(results))
    assert sorted(page.locator("#grid h2").all_inner_texts()) == sorted(COLOURS)
    page.wait_for_function("() => [...document.images].some((image) => image.naturalWidth == 48)")
    press(page, *["Enter"] * 12, "2", "u", "x", "c")
    page.keyboard.type('new, "odd" one\n')
    press(page, "c")
    page.keyboard.type('new, "odd" one\n')
    page = visit(review(results))
    assert page.inner_text("#progress") == "15 of 18 reviewed"
    for state, count in {"confirmed": 12, "corrected": 2, "discarded": 1, "open": 3}.items():
        page.select_option("#state", state)
        assert page.locator(".card").count() == count
    learnt = finetune(download(page), tmp_path / "m", recipe="tiny")
    assert learnt.images == 14 and 'new, "odd" one' in [t.label for t in load(learnt.folder).taxa]
    convert(results, "checked.jsonl", corrections="corrections.csv")
    checked = Counter((r["verdict"], r["name"]) for r in records(Path("checked.jsonl").read_text()))
    assert checked["corrected", 'new, "odd" one'] == 2 and checked["discarded", None] == 1
    page.keyboard.press("Enter")
    assert page.inner_text("#progress") == "16 of 18 reviewed"
    write_class(tmp_path / "old/grey", (99, 99, 99), range(3))
    assert finetune([tmp_path / "old", "corrections.csv"], "both", recipe="tiny").classes == 4


def test_a_verdict_does_not_pass_to_the_next_card(visit, model, results):
    press(visit(review(results)), *["Enter"] * 18)
    write_class(results.with_name("card") / "red", (40, 40, 210), range(6))
    survey(model, "card", results, overwrite=True)
    assert visit(review(results)).inner_text("#progress") == "12 of 18 reviewed"


@pytest.mark.skipif(os.name != "posix", reason="needs odd file names")
def test_names_stay_text(visit, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [f"{HOSTILE}.jpg", os.fsdecode(b"caf\xe9.jpg"), "$style.jpg", "a#b?.jpg"]
    for seed, name in enumerate(names):
        patch(COLOURS["red" if seed % 2 else "blue"], seed).save(name, exif=tagged(place=(5, 5)))
    survey(model, names, "r.jsonl", threshold=0)
    label = f"{HOSTILE}</script>"
    (tmp_path / "r.jsonl").write_text(
        (tmp_path / "r.jsonl").read_text().replace('"red"', json.dumps(label))
    )
    page = visit(review("r.jsonl").absolute())
    assert label in page.locator("#grid h2").all_inner_texts()
    press(page, " ")
    for _ in names:
        page.wait_for_function("() => document.querySelector('#full img').naturalWidth == 48")
        press(page, "Enter")
    press(page, " ")
    assert page.evaluate("() => window.hacked") is None
    assert ",\"'=<img" in (tmp_path / download(page)).read_text("utf-8-sig")
    learnt = finetune("corrections.csv", "m", recipe="tiny")
    assert not learnt.unreadable and label in [taxon.label for taxon in load("./m").taxa]
    assert not any(Image.open(path).getexif() for path in tmp_path.glob("r-review/*/*.jpg"))


def test_ten_thousand_photos_least_sure_first(visit, model, photos, tmp_path):
    survey(model, photos / "red/0.png", one := tmp_path / "one.jsonl")
    [record] = records(one.read_text())
    changes = ({"name": f"bird {n % 300}", "confidence": 1 - n / 10_000} for n in range(10_000))
    (many := tmp_path / "many.jsonl").write_text("\n".join(json.dumps(record | c) for c in changes))
    page = visit(review(many))
    assert page.locator(".card").count() == 120 and page.inner_text("#answer") == "bird 99, 0%"
    shares = [
        int(text[:-1]) for text in page.locator(".card .row span:last-child").all_inner_texts()
    ]
    assert shares[:34] == sorted(shares[:34])
    page.fill("#search", "bird 299")
    assert page.locator(".card").count() == 33
    page.fill("#search", "")
    page.click("#next")
    press(page, "ArrowLeft", "ArrowDown")
    assert page.inner_text("#page").startswith("121")


def test_the_page_replaces_nothing_else_and_adds_no_photos(results, tmp_path, monkeypatch):
    with pytest.raises(SpeciesIdError, match="holds something else"):
        review(results, "card")
    review(results, "card/check")
    assert len(find_photos(["card"])) == len(find_photos(["card/**/*.*g"])) == 18
    monkeypatch.chdir("card")
    moved = shutil.move(results, tmp_path / "card/red")
    with pytest.raises(SpeciesIdError, match="Give --root"):
        review(moved)
    assert review(moved, root=tmp_path).is_file()


def test_a_verdict_in_the_browser_from_an_earlier_version_still_applies(visit, results):
    page = visit(review(results))
    page.evaluate("() => localStorage.setItem(prefix + data.items[0].ids[1], '')")
    page.reload()
    assert page.inner_text("#progress") == "1 of 18 reviewed"
    convert(results, "checked.jsonl", corrections=download(page))
    assert records(Path("checked.jsonl").read_text())[0]["verdict"] == "discarded"
