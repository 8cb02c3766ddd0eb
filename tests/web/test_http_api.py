"""The HTTP API and its guards."""

import io
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pillow_heif
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from speciesid import SpeciesIdError, load, serve, survey
from speciesid.engines import LARGE_JOB
from speciesid.web.server.app import make_app
from speciesid.web.server.project import Project
from speciesid.web.server.shelf import Shelf
from support import COLOURS, patch, rows, tagged


@pytest.fixture
def client(model, results):
    def connect(results=results, token=None, shelf=None):
        app = make_app(shelf or Shelf(model, "cpu"), Project(results, None, None, (), None), token)
        return TestClient(app, "http://localhost:8377")

    return connect


def upload(*paths):
    return [("file", (str(path), Path(path).read_bytes())) for path in paths]


def test_records_are_those_of_the_library(client, model):
    patch(COLOURS["red"], 1).save("here.jpg", exif=tagged(place=(5, 6)))
    paths, before = ["card/blue/0.png", "here.jpg", "results.csv"], set(Path().rglob("*"))
    found = client().post("/api/predict", files=upload(*paths), data={"top_k": 2}).json()
    assert found == [p.to_dict() for p in load(model).predict_many(paths, top_k=2)]
    assert "latitude" not in found[1] and set(Path().rglob("*")) == before
    data = {"coordinates": True, "species_list": ["blue", "green"], "box": "0,0,.5,.5"}
    [p] = client().post("/api/predict", files=upload("here.jpg"), data=data).json()
    assert (p["latitude"], p["reason_code"], p["box"]) == (5, "excluded", [0, 0, 0.5, 0.5])


@pytest.mark.parametrize(
    "data",
    [{"task": "./card"}, {"task": "hf:a/b"}, {"box": "1,2"}, {"measure": "a=1"}, {"top_k": 0},
     {"species_list": "results.csv"}, {"language": "xx"}, {"lang": "de"}, {"threshold": 7}],
)  # fmt: skip
def test_bad_options_are_explained(client, data):
    answer = client().post("/api/predict", files=upload("card/red/0.png"), data=data)
    assert answer.status_code == 400 and answer.json()["detail"].endswith((".", "?"))


def test_requests_at_the_same_time_share_a_batch(client, model):
    pipeline = (shelf := Shelf(model, "torch-cpu")).get(None).pipeline
    engine, sizes, go = pipeline.cascade(LARGE_JOB)._main.embedder.engine, [], threading.Event()
    embed, app, photos = engine.embed, client(shelf=shelf), sorted(Path("card").glob("*/*"))
    engine.embed = lambda x, alone: (sizes.append(len(x)), go.wait(20), embed(x, alone))[-1]
    with ThreadPoolExecutor(18) as pool:
        answers = pool.map(lambda x: app.post("/api/predict", files=upload(x)).json()[0], photos)
        while sum(sizes) + len(pipeline._waiting) < 18 and not go.wait(0.05):
            pass
        go.set()
    assert [(p["path"], p["name"]) for p in answers] == [(str(x), x.parent.name) for x in photos]
    assert max(sizes) > 1 or pipeline._pool._max_workers >= 18


def test_other_sites_are_refused(client):
    app = client()
    assert app.get("/api/verdicts", headers={"origin": "http://localhost:8377"}).status_code == 200
    for headers in (
        {"host": "example.test"},
        {"host": "localhost.example.test"},
        {"origin": "http://example.test"},
        {"origin": "http://localhost:9"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ):
        assert app.get("/api/verdicts", headers=headers).status_code == 403
        assert app.post("/api/teach", headers=headers).status_code == 403


def test_a_token_is_needed_for_everything(client):
    app = client(token="sesame")
    for path in ("/", "/docs", "/openapi.json", "/api/review", "/?token=wrong", "/?token=é"):
        assert app.get(path).status_code == 401
    assert app.get("/api/tasks", headers={"authorization": "Bearer sesame"}).status_code == 200
    assert not app.get("/?token=sesame").url.query and app.get("/api/review").status_code == 200


def test_another_host_than_loopback_gets_a_token(monkeypatch):
    addresses = []
    monkeypatch.setattr("uvicorn.Server.run", lambda self, sockets: None)
    for host in ("127.0.0.1", "0.0.0.0"):
        serve(host=host, port=0, browser=False, on_start=addresses.append)
    assert ["?token=" in address for address in addresses] == [False, True]
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(SpeciesIdError, match="in use"),
    ):
        serve(port=taken.getsockname()[1], browser=False)


def test_a_large_upload_is_refused_before_it_is_sent(app, results):
    address = urlsplit(url := app())
    with socket.create_connection((address.hostname, address.port), 10) as connection:
        head = "POST /api/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 200000001\r\n\r\n"
        connection.sendall(head.encode())
        assert b" 413 " in connection.recv(1000)
    endless = (b" " * 10**6 for _ in range(201))
    assert httpx.put(f"{url}api/verdicts", content=endless, trust_env=False).status_code == 413


def test_only_the_photos_of_the_results_are_served(client, model):
    pillow_heif.from_pillow(patch(COLOURS["red"], 1, (900, 600))).save("a.heic")
    patch(COLOURS["red"], 2).save("b.jpg", exif=tagged(place=(5, 6)))
    survey(model, ["a.heic", "b.jpg"], "two.csv")
    app = client("two.csv")
    heic, jpeg = (item["original"] for item in app.get("/api/review").json()["items"])
    assert Image.open(io.BytesIO(app.get(heic).content)).size == (900, 600)
    assert not Image.open(io.BytesIO(app.get(jpeg).content)).getexif()
    patch(COLOURS["blue"], 3).save("b.jpg")
    for path in (jpeg, "api/photos/card%2Fred%2F0.png/original", "card/red/0.png", "two.csv"):
        assert app.get(path).status_code == 404


def test_saving_keeps_other_rows_and_a_person_s_own_columns(client):
    one, other = client(), client()
    a, b, *_ = (item["ids"][0] for item in one.get("/api/review").json()["items"])
    sheet = f"id;verdict;name;Notes\nagone;discarded;;\n{a};confirmed;blue;by the pond\n"
    Path("corrections.csv").write_text(sheet)
    one.put("/api/verdicts", json=[{"id": a, "verdict": "corrected", "name": "=red"}])
    other.put("/api/verdicts", json=[{"id": b, "verdict": "discarded"}])
    saved = [(row["id"], row["name"], row["Notes"]) for row in rows("corrections.csv")]
    assert saved == [("agone", "", ""), (a, "'=red", "by the pond"), (b, "", "")]
    assert one.put("/api/verdicts", json=[{"id": b, "verdict": "corrected"}]).status_code == 422
    assert ",=red" not in (text := one.get("/api/results?format=csv").text) and "'=red" in text
    Path("corrections.csv").write_text("something else")
    assert one.put("/api/verdicts", json=[{"id": b, "verdict": "open"}]).status_code == 400
    assert Path("corrections.csv").read_text() == "something else"
