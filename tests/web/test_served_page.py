"""The served app, in a real browser."""

import base64
from pathlib import Path

from playwright.sync_api import expect

from support import COLOURS, downloaded, patch, press, rows, write_class

DROP = """async ([kind, name, data]) => {
  const transfer = new DataTransfer();
  transfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name));
  document.dispatchEvent(kind === "drop"
    ? new DragEvent(kind, { dataTransfer: transfer })
    : new ClipboardEvent(kind, { clipboardData: transfer }));
}"""


def test_identify_keep_review_and_teach(visit, app, model, tmp_path, monkeypatch):
    (home := tmp_path / "desk").mkdir()
    monkeypatch.chdir(home)
    write_class(tmp_path / "new/day 1", (210, 200, 40), range(6))
    (tmp_path / "new/notes.txt").write_text("not a photo")
    page = visit(app("--model", model))
    page.set_input_files("#folder-files", tmp_path / "new")
    expect(page.locator("#progress")).to_have_text("6 of 6 photos", timeout=60_000)
    page.click("#formats-button")
    table = downloaded(page, "#formats button:has-text('csv')", tmp_path / "got.csv")
    assert [row["path"] for row in rows(table)] == [f"new/day 1/{n}.png" for n in range(6)]
    assert not list(home.iterdir())

    page.click("#keep")
    page.wait_for_selector("text=0 of 6 reviewed")
    press(page, "a", "c")
    page.keyboard.type("sunny blob\n")
    page.click("#teach")
    expect(page.locator("#teaching-text")).to_contain_text("6 held-out photos", timeout=60_000)
    assert {row["label"] for row in rows("speciesid-kept/corrections.csv")} == {"sunny blob"}
    page.click("#use")
    expect(page.locator("#candidates .name >> nth=0")).to_have_text("sunny blob")
    assert page.input_value("#task").startswith("my-")


def test_drop_paste_box_and_heat_map(visit, app, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    both = patch(COLOURS["red"], 1, (400, 200))
    both.paste(patch(COLOURS["blue"], 2, (120, 200)), (280, 0))
    both.save("both.tif")
    page, data = visit(app("--model", model)), base64.b64encode(Path("both.tif").read_bytes())
    page.evaluate(DROP, ["paste", "broken.jpg", "AAAA"])
    expect(page.locator("#remarks")).to_contain_text("not a readable photo", timeout=60_000)
    page.evaluate(DROP, ["drop", "both.tif", data.decode()])
    expect(best := page.locator("#candidates .name >> nth=0")).to_have_text("red")
    page.wait_for_selector("#frame:not(.loading)")
    area = page.locator("#frame").bounding_box()
    page.mouse.move(area["x"] + 0.8 * area["width"], area["y"] + 0.3 * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] + 0.95 * area["width"], area["y"] + 0.6 * area["height"])
    page.mouse.up()
    expect(best).to_have_text("blue")
    plain = page.evaluate("picture.src")
    press(page, "h")
    expect(page.locator("#heat")).to_have_attribute("aria-pressed", "true", timeout=60_000)
    expect(page.locator("#picture")).not_to_have_attribute("src", plain)
    page.fill("#location", "north")
    press(page, "Enter")
    expect(page.locator("#trouble")).to_contain_text("A location is LAT,LON")


def test_verdicts_outlive_the_server(visit, app, results):
    page = visit(address := app(results))
    with page.expect_response("**/verdicts"):
        press(page, "x")
    app.started[0].kill()
    assert [row["verdict"] for row in rows("corrections.csv")] == ["discarded"]
    app.started[0].wait()
    press(page, "Enter")
    expect(page.locator("#trouble")).to_contain_text("not saved")
    app(results, "--port", address.split(":")[2].strip("/"))
    expect(page.locator("#trouble")).to_be_hidden(timeout=20_000)
    assert visit(address, locale="fr").inner_text("#progress") == "2 of 18 reviewed"
    assert "/api/predict" in visit(f"{address}docs").inner_text("body")
