"""The review page, in a real browser."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from speciesid import SpeciesIdError, convert, finetune, load, review, survey
from speciesid.data.dataset import read_datasets
from speciesid.formats import read_results
from speciesid.media.find import find_photos
from speciesid.records import animal_ids
from support import (
    COLOURS,
    detection,
    detector_file,
    downloaded,
    patch,
    press,
    records,
    rows,
    tagged,
    write_class,
)

HOSTILE = '=<img src=x onerror="window.hacked=1"><!--<script>'


def judged(results, *corrections, **options):
    convert(results, "checked.jsonl", corrections=corrections, overwrite=True, **options)
    return Counter((r["verdict"], r["name"]) for r in records(Path("checked.jsonl").read_text()))


def name_it(page, text):
    press(page, "c")
    page.keyboard.type(f"{text}\n")


def badges(page):
    return page.locator(".badge").all_text_contents()


def test_reviewing_by_keyboard_teaches_a_model(visit, results, photos, tmp_path):
    page = visit(review(results))
    assert sorted(page.locator("#grid .title").all_inner_texts()) == sorted(COLOURS)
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
    learnt = finetune(downloaded(page), tmp_path / "m", recipe="tiny")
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
    assert label in page.locator("#groups .name").all_inner_texts()
    press(page, " ")
    for _ in names:
        page.wait_for_function("() => document.querySelector('#large img').naturalWidth == 48")
        assert page.is_hidden("#stand-in")
        press(page, "Enter")
    press(page, " ")
    assert page.evaluate("() => window.hacked") is None
    assert ",\"'=<img" in (tmp_path / downloaded(page)).read_text("utf-8-sig")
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
    moved = shutil.move(results, tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SpeciesIdError, match="Give --root"):
        review(moved)
    assert review(moved, root=results.parent).is_file()


def test_verdicts_in_the_browser_from_earlier_versions_still_apply(visit, results):
    one, other, third, *_ = map(animal_ids, read_results(results))
    page = visit(review(results))
    stored = {one[1]: "", other[0]: "alcedo atthis", third[0]: "unknown"}
    for key, label in stored.items():
        page.evaluate(
            "([key, label]) => localStorage.setItem(key, label)", [f"speciesid:x:{key}", label]
        )
    page = visit(review(results))
    assert page.inner_text("#progress") == "3 of 18 reviewed"
    found = judged(results, downloaded(page))
    assert found["discarded", None] == 2 and found["corrected", "Alcedo atthis"] == 1


def test_typed_text_is_the_verdict_whichever_way_it_is_given(visit, results):
    page = visit(review(results, language="de"))
    page.fill("#typed", "Alcedo atthis")
    page.click("#confirm")
    press(page, " ")
    name_it(page, "Upupa epops")  # It has the letters of two shortcuts.
    name_it(page, "wiedehopf")
    name_it(page, "Vulpes vulpes")
    name_it(page, "Odd One")
    name_it(page, "odd one")
    for refused in ("unknown", "NA", "kohlm", "Parus majro"):
        name_it(page, refused)
        assert page.inner_text("#progress") == "6 of 18 reviewed"
        assert refused in ("unknown", "NA") or "Parus major" in page.inner_text("#suggestions")
        press(page, "Escape")
    convert(results, "o.csv", format="darwin-core", corrections=downloaded(page))
    assert Counter((r["scientificName"], r["taxonRank"], r["family"]) for r in rows("o.csv")) == {
        ("Alcedo atthis", "species", "Alcedinidae"): 1,
        ("Upupa epops", "species", "Upupidae"): 2,
        ("Vulpes vulpes", "species", ""): 1,
    }
    assert [row["name"] for row in rows("corrections.csv")].count("Odd One") == 2


def test_holding_enter_and_double_clicks_lose_nothing(visit, results):
    page = visit(review(results))
    page.dblclick("#discard")
    press(page, "ArrowRight", "2", *["ArrowLeft"] * 3)
    for _ in range(25):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    assert [text[0] for text in badges(page)] == ["D", "✓", "→", *["✓"] * 15]


def test_many_photos_are_one_click_and_one_undo(visit, results):
    page = visit(review(results))
    place = page.locator("#confirm").bounding_box()
    press(page, "x")
    page.select_option("#state", "open")
    assert page.inner_text("#groups .row >> nth=0").split() == ["Everything", "17"]
    page.click("#groups .row:has-text('green')")
    page.click("#select-all")
    count = page.locator(".card").count()
    assert page.locator("#confirm").bounding_box() == place
    page.click("#confirm")
    assert page.inner_text("#groups .row >> nth=0").split() == ["Everything", str(17 - count)]
    press(page, "u")
    assert page.inner_text("#progress") == "1 of 18 reviewed"
    page.select_option("#state", "all")
    press(page, "g", "g", "g", "g", "a", "2", "Control+z")
    assert page.inner_text("#progress") == "1 of 18 reviewed"
    press(page, "ArrowRight", "ArrowRight")
    count = page.locator(".card").count()
    facts = page.inner_text("#facts")
    page = visit(review(results))
    assert page.inner_text("#facts") == facts and page.locator(".card").count() == count


def test_a_verdict_on_many_spares_those_that_have_one(visit, results):
    page = visit(review(results))
    press(page, "Enter", "x", "a", "2")
    assert [text[0] for text in badges(page)[:2]] == ["✓", "D"] and all(badges(page))
    first = downloaded(page, name="first.csv")
    press(page, "a", "x")  # All of them have one, so this is meant.
    assert set(badges(page)) == {"Discarded"}
    assert not read_datasets([first, downloaded(page)], Path())
    assert len(read_datasets([Path("corrections.csv"), first], Path())[0]) == 17


def test_verdicts_follow_the_photos_into_other_results(visit, model, results):
    page = visit(review(results))
    press(page, "Enter", "x", "2")
    before, sheet = badges(page), downloaded(page, name="saved.csv")
    survey(model, "card", "again.jsonl")
    assert badges(visit(review("again.jsonl"))) == before
    convert(results, "reviewed.csv", corrections=sheet)
    elsewhere = visit(review("reviewed.csv"), locale="fr")  # A browser that has nothing stored.
    assert sorted(text[0] for text in badges(elsewhere) if text) == ["D", "→", "✓"]
    survey(model, "card", "strict.csv", threshold=1)
    assert judged("strict.csv", sheet)[None, None] == 15


def test_several_files_merge_and_name_what_does_not(cli, results):
    a, b, *_ = (animal_ids(p)[0] for p in read_results(results))
    Path("1.csv").write_text(f"id,verdict,name\n{a},corrected,red\n{b},discarded,")
    Path("2.csv").write_text(
        f"id,verdict,name,path\n{a},corrected,green,\nagone,discarded,,lost.jpg"
    )
    code, _, err = cli(
        "convert", results, "--corrections=1.csv", "--corrections=2.csv", "-o", "o.csv"
    )
    assert code == 0 and "0.png (green, not red)" in err and "lost.jpg" in err
    assert [row["verdict"] for row in rows("o.csv")[:3]] == ["corrected", "discarded", ""]


def test_a_family_and_an_empty_frame_can_be_confirmed(visit, model, results):
    md = detector_file(Path("md.json"), {"card/red/0.png": [], "card/red/1.png": [detection(0.1)]})
    survey(model, ["card/red/0.png", "card/red/1.png"], "r.jsonl", boxes=md)
    empty, bird = records(Path("r.jsonl").read_text())
    bird |= {
        "name": "Paridae",
        "scientific_name": "Paridae",
        "rank": "family",
        "status": "identified",
    }
    Path("f.jsonl").write_text(f"{json.dumps(empty)}\n{json.dumps(bird)}")
    page = visit(review("f.jsonl"))
    name_it(page, "paridae")
    press(page, "Enter")
    assert judged("f.jsonl", downloaded(page)) == {
        ("confirmed", None): 1,
        ("confirmed", "Paridae"): 1,
    }
    learnt = finetune(["card", "corrections.csv"], "m", recipe="tiny")
    assert "Paridae" not in [taxon.name for taxon in load(learnt.folder).taxa]

    Path("corrections.csv").rename("old.csv")
    patch(COLOURS["blue"], 77).save("card/red/0.png")
    survey(model, "card/red/0.png", "next.jsonl", boxes=md)
    assert visit(review("next.jsonl", "f-review")).inner_text("#progress") == "0 of 1 reviewed"


def test_one_of_three_animals_shows_its_box_and_verdict(visit, model, results):
    md = detector_file(Path("md.json"), {"card/red/0.png": list(map(detection, (0.1, 0.4, 0.7)))})
    survey(model, "card/red/0.png", "r.jsonl", boxes=md, threshold=0)
    page = visit(review("r.jsonl"))
    press(page, "Enter", "ArrowLeft", " ")
    assert page.locator(".box").count() == 3
    assert page.inner_text(".box.own") == "red ✓ Confirmed"
    [row] = rows(downloaded(page))
    assert f"left: {100 * float(row['box_x']):g}%" in page.get_attribute(".box.own", "style")


def test_a_project_can_move(visit, model, results, tmp_path, monkeypatch, messages):
    survey(model, results.with_name("card"), "full.csv")
    page = visit(review("full.csv"))
    press(page, "a", "Enter")
    downloaded(page, name="saved.csv")
    monkeypatch.chdir(tmp_path)
    moved = results.parent.rename(tmp_path / "moved")
    page = visit(moved / "full-review/index.html", locale="fr")
    page.set_input_files("#verdict-files", moved / "saved.csv")
    page.wait_for_selector("text=18 of 18 reviewed")
    press(page, " ")
    page.wait_for_selector("#frame:not(.loading)")
    assert page.is_hidden("#stand-in") and "moved/card" in page.evaluate("picture.src")
    assert review(moved / "full.csv").exists() and "are gone" not in messages()
    patch(COLOURS["blue"], 77).save(moved / "card/red/0.png")
    assert finetune(moved / "saved.csv", "m", recipe="tiny").images == 17

    shutil.rmtree(moved / "card")
    page = visit(moved / "full-review/index.html")
    press(page, " ")
    page.wait_for_selector("text=only the thumbnail")


def test_a_phone_can_review_by_touch(visit, results):
    phone = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}
    page = visit(review(results), **phone, color_scheme="dark")
    grid = page.locator("#grid").bounding_box()
    assert grid["width"] == 390 and grid["height"] > 250
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 22)"
    page.tap(".tick >> nth=0")
    page.tap(".card >> nth=1")
    page.tap("#confirm")
    page.tap("#filters")
    page.select_option("#state", "confirmed")
    page.tap("#filters")
    assert page.locator(".card").count() == 2


@pytest.mark.slow
def test_firefox(results, tmp_path):
    """Playwright needs a Firefox of its own making, so Mozilla's driver runs this one."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("there is no firefox on PATH")
    from marionette_driver import Wait, keys, marionette

    def text_of(selector):
        return [each.text for each in firefox.find_elements("css selector", selector)]

    def type_keys(*texts):
        Wait(firefox, 20).until(lambda _: text_of(".card"))
        firefox.actions.sequence("key", "keys").send_keys("".join(texts)).perform()

    firefox = marionette.Marionette(bin=program, headless=True, port=0, workspace=str(tmp_path))
    try:
        firefox.start_session()
        firefox.navigate(review(results).as_uri())
        type_keys(keys.Keys.ENTER, "x cAlcedo atthis", keys.Keys.ENTER)
        shown = "return document.querySelector('#large img').naturalWidth == 48"
        Wait(firefox, 20).until(lambda _: firefox.execute_script(shown))
        type_keys(" ")
        firefox.refresh()
        Wait(firefox, 20).until(lambda _: text_of("#progress") == ["3 of 18 reviewed"])
        assert text_of(".badge")[:3] == ["✓ Confirmed", "Discarded", "→ Common Kingfisher"]
    finally:
        firefox.cleanup()
