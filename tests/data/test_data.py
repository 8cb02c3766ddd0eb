import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from speciesid import DataError, finetune
from speciesid.data import duplicates
from speciesid.data.audit import audit
from speciesid.data.dataset import read_dataset
from speciesid.data.sample import Sample
from speciesid.media.synthetic import synthetic_pixels
from support import SAMPLE, rows, write_classes


def summary(samples):
    return sorted((s.label, s.path.name, s.path.read_bytes()) for s in samples)


def test_a_zip_reads_as_its_folder_does(photos, tmp_path):
    archive = shutil.make_archive(tmp_path / "photos", "zip", photos.parent, photos.name)
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("__MACOSX/photos/red/._0.png", "junk")
    (scratch := tmp_path / "scratch").mkdir()
    unpacked = read_dataset(tmp_path / archive, scratch)
    assert summary(unpacked) == summary(read_dataset(photos, scratch))


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("../out.png", 9, "outside its folder"),
        ("/out.png", 9, "outside its folder"),
        ("a\\..\\..\\out.png", 9, "outside its folder"),
        ("red/zeros.png", 30_000_000, "100 times"),
    ],
)
def test_unsafe_zips_are_refused(name, size, message, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(name, bytes(size))
    (scratch := tmp_path / "scratch").mkdir()
    with pytest.raises(DataError, match=message):
        read_dataset(tmp_path / "a.zip", scratch)
    assert not list(tmp_path.rglob("*.png"))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_csv_as_a_spreadsheet_saves_it(delimiter, tmp_path):
    lines = [
        "Survey 3",
        "Label,Path,Notes,Split,Group",
        "Tit,a\\1.jpg,x,,7",
        "",
        "TIT,2.jpg,,Test,NA",
    ]
    text = "\ufeff" + "\r\n".join(lines).replace(",", delimiter)
    (tmp_path / "list.csv").write_bytes(text.encode())
    assert read_dataset(tmp_path / "list.csv", tmp_path) == [
        Sample(tmp_path / "a/1.jpg", "Tit", None, "7"),
        Sample(tmp_path / "2.jpg", "Tit", "test"),
    ]


@pytest.mark.parametrize(
    ("row", "message"), [("a.jpg,,", "line 2: the label is empty"), ("a.jpg,x,dev", "split 'dev'")]
)
def test_bad_csv_rows(row, message, tmp_path):
    (tmp_path / "list.csv").write_text(f"path,label,split\n{row}\n")
    with pytest.raises(DataError, match=message):
        read_dataset(tmp_path / "list.csv", tmp_path)


def save_near_copies(folder):
    image = Image.open(SAMPLE).convert("RGB")
    image.resize((200, 200)).save(folder / "small.jpg", quality=50)
    ImageOps.mirror(image).save(folder / "mirror.png")
    ImageEnhance.Brightness(image.rotate(90)).enhance(0.9).save(folder / "turned.png")


def test_near_copies_of_test_photos_are_dropped(tmp_path, messages):
    train = write_classes(tmp_path / "train")
    (tmp_path / "test/red").mkdir(parents=True)
    shutil.copy(SAMPLE, tmp_path / "test/red")
    save_near_copies(train / "red")
    assert len(audit(read_dataset(tmp_path, tmp_path)).photos) == 18
    assert "near-copies of test photos (3)" in messages()


def test_near_copies_are_one_group_and_reported_across_labels(tmp_path, messages):
    write_classes(tmp_path)
    save_near_copies(tmp_path / "red")
    shutil.copy(SAMPLE, tmp_path / "blue")
    checked = audit(read_dataset(tmp_path, tmp_path))
    assert (len(checked.photos), len(set(checked.groups))) == (22, 19)
    assert "Near-duplicates under two labels (3)" in messages()


def test_a_large_set_finds_what_comparing_all_pairs_does(monkeypatch):
    pixels = synthetic_pixels(600, duplicates.SIZE)
    copies = (0.9 * np.rot90(pixels[:50], axes=(1, 2))).astype(np.uint8)
    pictures = duplicates.thumbnails(np.concatenate([pixels, copies, 0 * copies]))
    expected = [(number, 600 + number) for number in range(50)]
    for most in (8000, 100):
        monkeypatch.setattr(duplicates, "_MOST_FOR_ALL_PAIRS", most)
        assert sorted(tuple(sorted(p[:2])) for p in duplicates.similar_pairs(pictures)) == expected


def test_a_fixed_camera_does_not_make_duplicates(tmp_path):
    for number in range(24):
        frame = Image.open(SAMPLE).convert("RGB")
        corner = 30 + 70 * (number % 6), 30 + 100 * (number // 6)
        frame.paste((20, 20, 90), (*corner, corner[0] + 25, corner[1] + 25))
        folder = tmp_path / ("train" if number % 3 else "test") / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        frame.save(folder / f"{number}.jpg")
    checked = audit(read_dataset(tmp_path, tmp_path))
    assert len(checked.photos) == 16 and "fixed camera" in checked.kept_together


def test_declared_groups_never_straddle_a_split(photos):
    samples = [
        Sample(path, path.parent.name, None, f"{path.parent.name}{int(path.stem) // 2}")
        for path in photos.glob("*/*.png")
    ]
    group = {sample.path: sample.group for sample in samples}
    checked = audit(samples).with_test_share(1 / 3)
    valid = checked.validation(0.5)
    parts = [
        {group[p.source] for p, v in zip(checked.photos.values(), valid, strict=True) if v == side}
        for side in (True, False)
    ] + [{group[sample.path] for sample in checked.test}]
    assert [len(part) for part in parts] == [3, 3, 3] and len(set().union(*parts)) == 9


def test_distinct_real_photos_are_not_called_duplicates(real_data, tmp_path):
    checked = audit(read_dataset(real_data / "butterflies/train", tmp_path))
    assert len(set(checked.groups)) >= 0.99 * 568


def test_visits_to_a_fixed_camera_are_not_copies_but_real_copies_are(real_data, tmp_path):
    frames = sorted((real_data / "traps/fixed").glob("*/*.jpg"))
    lines = [
        f"{path},{path.parent.name},{'train' if n % 3 else 'test'}" for n, path in enumerate(frames)
    ]
    for number, path in enumerate(frames[::12]):
        copy = ImageOps.mirror(Image.open(path)).resize((160, 160))
        copy.save(tmp_path / f"{number}.jpg", quality=75)
        lines.append(f"{number}.jpg,{path.parent.name},train")
    (tmp_path / "list.csv").write_text("\n".join(["path,label,split", *lines]))
    finetune(tmp_path / "list.csv", tmp_path / "m", recipe="tiny", audit=tmp_path / "audit.csv")
    found = rows(tmp_path / "audit.csv")
    dropped = {Path(row["subject"]).stem for row in found if "of test photos" in row["finding"]}
    assert dropped >= {str(number) for number in range(len(frames[::12]))}
    pairs = [(row["subject"], row["detail"]) for row in found if "CA-01" in row["detail"]]
    numbers = [[int(Path(p).stem[-4:]) for p in pair] for pair in pairs if "CA-01" in pair[0]]
    assert all(abs(one - other) < 10 for one, other in numbers)  # Only frames of one burst.


def test_corrections_that_are_all_discarded_add_nothing(cli, photos, tmp_path):
    (sheet := tmp_path / "c.csv").write_text("path,label,verdict\na.png,pink,Discarded\n")
    options = ("--recipe", "tiny", "--out", tmp_path / "m")
    assert "all are discarded" in cli("finetune", sheet, *options)[2]
    assert "3 classes from 18" in cli("finetune", photos, sheet, *options)[1]
