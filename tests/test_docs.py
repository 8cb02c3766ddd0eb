"""Every example in the docs runs as typed, a page at a time, among made-up photos."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace

import onnx
import pytest
import typer
from PIL import Image, ImageOps

import speciesid
from speciesid.cli import app
from speciesid.records import animal_ids
from support import COLOURS, ROOT, SAMPLE, SITE, blocks, patch, tagged, write_class, write_classes

PAGES = ["README.md", "examples/speciesid-cbam/README.md"]
PAGES += sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))
# These need the bats' archive, real data sets, hours, several machines, or .ci/run, which runs the
# README's set-up. Their options are still checked.
CANNOT_RUN = re.compile(
    r"--task bats|bats-paper|birds525|rebuild-birds|birds-b5|"
    r"butterflies|benchmarks/|torchrun|speciesid serve|\bray\b|\.venv"
)


def commands(script):
    return [line for line in script.replace("\\\n", " ").splitlines() if line.strip()]


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_links_exist(page):
    for line in (line for kind, text in blocks(page) if kind == "sh" for line in commands(text)):
        words = shlex.split(re.sub(r" > .*", "", line), comments=True)
        if "speciesid" in words:
            name, *arguments = words[words.index("speciesid") + 1 :]
            if command := typer.main.get_group(app).commands.get(name):
                command.make_context(name, arguments)
            else:  # A plugin's, which the page itself must supply.
                assert name == "rebuild-birds" or f'Command(name="{name}"' in (
                    ROOT / page
                ).read_text("utf-8")
    for target, _, anchor in re.findall(
        r"\]\((?!https:)([^)#]*)(#?)([^)]*)\)", (ROOT / page).read_text("utf-8")
    ):
        path = ((ROOT / page).parent / target) if target else ROOT / page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.fixture
def workspace(tmp_path, photos, model, birds):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(model, tmp_path / "my-model")
    for name in ("photos", "my-moths", "close-ups", "training-photos"):
        shutil.copytree(photos, tmp_path / name)
    write_classes(tmp_path / "field-photos", range(10, 17))
    write_class(tmp_path / "field-photos/Rubra falsa", (210, 130, 40), range(20))
    write_class(tmp_path / "new-birds/hawkmoth", "green", range(3))
    hoopoe = Image.open(SAMPLE).convert("RGB")
    for name in ("photo.jpg", "cards/1.jpg", "bird-photos/Upupa epops/1.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        hoopoe.save(tmp_path / name, exif=tagged())
    ImageOps.mirror(hoopoe).save(tmp_path / "cards/2.jpg")
    patch(COLOURS["red"], 99).save(tmp_path / "new.jpg")
    whole = birds.predict(tmp_path / "cards/1.jpg")
    boxed = replace(whole, box=speciesid.Box(0.0, 0.0, 1.0, 1.0), box_confidence=1)
    row = "cards/1.jpg,Upupa epops,confirmed,Upupa epops,{}\n"
    files = {
        "MyEBirdData.csv": "Common Name,Scientific Name\nEurasian Hoopoe,Upupa epops\n",
        "garden.txt": "Hoopoe\nMallard\n",
        "names.csv": "label,scientific_name\nhawkmoth,Deilephila elpenor\n",
        "corrections.csv": "path,label,verdict,name,id\n"
        + "".join(row.format(animal_ids(p)[0]) for p in (whole, boxed)),
        "md-results.json": '{"detection_categories": {"1": "animal"}, "images": [{"file": '
        '"cards/1.jpg", "detections": [{"category": "1", "conf": 1, "bbox": [0, 0, 1, 1]}]}]}',
    }
    files["project.toml"], files["deployments.csv"] = (
        x for _, x in blocks("docs/camera-traps.md")[1:]
    )
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, workspace):
    env = os.environ | {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(SITE), str(workspace / "site")]),
        "SPECIESID_HOME": str(workspace / "home"),
    }
    # What the examples install stays in the workspace.
    script = ['pip() { [ "$1" = install ] && set -- "$@" --target site; command pip "$@"; }']
    script += ["speciesid predict cards --task birds -o results.csv"] * (page == "docs/app.md")
    program = ""
    for kind, text in blocks(page):
        if named := re.match(r"# (\S+/\S+)\n", text):
            folder = shlex.quote(os.path.dirname(named[1]))  # noqa: PTH120
            script.append(f"mkdir -p {folder}; cat > {named[1]} <<'END'\n{text}END")
        elif kind == "sh":
            script += [line for line in commands(text) if not CANNOT_RUN.search(line)]
        elif kind == "python":
            program += text
    if "cbam" in page:
        script.append("pytest examples/speciesid-cbam")
    for command in (["bash", "-exc", "\n".join(script)], [sys.executable, "-c", program]):
        subprocess.run(command, cwd=workspace, env=env, check=True)


def test_the_onnx_detector_of_the_tutorial(tmp_path):
    [source] = [text for _, text in blocks("docs/plugins.md") if "onnx_file.py\n" in text]
    exec(source, module := {})
    guesses = [
        [32, 16, 20, 10, 0.9, 1, 0, 0],
        [33, 16, 20, 10, 0.8, 1, 0, 0],
        [8, 8, 8, 8, 0.5, 0, 1, 0],
    ]
    values = ",".join(str(float(value)) for row in guesses for value in row)
    graph = f"g (float[1,3,64,64] x) => (y) {{ y = Constant<value = float[1,3,8] {{{values}}}>() }}"
    graph = graph.replace("(y)", "(float[1,3,8] y)")
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}'),
        file := tmp_path / "d.onnx",
    )
    animal, person = module["build"](file)(speciesid.Photo(Image.new("RGB", (128, 64))))
    assert (animal.category, person.category) == ("animal", "person")
    assert animal.box == pytest.approx((22 / 64, 11 / 32, 20 / 64, 10 / 32))


def test_the_readme_shows_the_shipped_model(birds):
    answer = birds.predict(SAMPLE)
    assert f"speciesid {speciesid.__version__}, model {answer.model}" in blocks("README.md")[1][1]
