import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from speciesid import survey
from support import start

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="package")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="package")
def browser(playwright):
    if not (program := os.environ.get("SPECIESID_TEST_BROWSER") or shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH, and SPECIESID_TEST_BROWSER is not set")
    return playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a file or an address. Any script error or request to another site fails the test."""
    problems, pages = [], {}

    def open_page(target, **device):
        address = target if isinstance(target, str) else target.absolute().as_uri()
        if not (page := pages.get(key := str(device))):
            page = pages[key] = browser.new_context(**device).new_page()
            page.set_default_timeout(20_000)
            page.on("pageerror", problems.append)
            page.on("console", lambda m: "Content Security" in m.text and problems.append(m.text))
            own = ("file:", "data:", "blob:", "http://127.0.0.1:")
            page.on("request", lambda r: r.url.startswith(own) or problems.append(r.url))
        page.goto("about:blank")
        page.goto(address)
        page.wait_for_selector("body[data-mode], .swagger-ui .opblock")
        return page

    yield open_page
    for page in pages.values():
        page.context.close()
    assert not problems


@pytest.fixture
def results(model, photos, tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    shutil.copytree(photos, "card")
    survey(model, "card", "results.csv")
    return project / "results.csv"


@pytest.fixture
def app(tmp_path):
    """Starts `speciesid serve`, and gives its address."""
    started = []

    def serve(*args):
        command = ("-m", "speciesid", "serve", "--no-browser", "--port", 0, *args)
        started.append(process := start(*command, SPECIESID_HOME=tmp_path / "home"))
        line = process.stdout.readline()
        assert line, process.stderr.read()
        return line.split()[2]

    serve.started = started
    yield serve
    for process in started:
        process.kill()
        process.communicate()
