import json
import os
from types import SimpleNamespace

import pytest
from huggingface_hub import ModelCard

from hub_server import TOKEN, hub
from speciesid import ModelError, SpeciesIdError, push
from support import SITE, install, python, records


@pytest.fixture
def server(tmp_path):
    with hub(tmp_path / "hf") as state:
        state.run = lambda *args, **env: python("-m", "speciesid", *args, **state.env | env)
        yield state


def test_a_pushed_model_is_private_and_reads_back(server, model_copy, photos, tmp_path):
    (model_copy / "nest-sites.csv").write_text("secret")
    code, out, err = server.run("push", model_copy, "owner/colours", "--license", "CC-BY-4.0")
    repo = server.repos["owner/colours"]
    commit, files = list(repo.commits.items())[-1]
    assert code == 0 and out == f"hf:owner/colours@{commit}\n" and TOKEN not in err
    assert repo.private and files.keys() == {"README.md", "config.json", "model.safetensors"}
    for secret in (photos, tmp_path, TOKEN, ".png"):
        assert not any(str(secret).encode() in contents for contents in files.values())
    card = ModelCard(files["README.md"].decode())
    assert card.data.license == "cc-by-4.0" and card.data.eval_results[0].metric_value == 1
    assert "## Limits" in card.text and "--model hf:owner/colours" in card.text

    red = ("predict", photos / "red/0.png", "--format", "jsonl")
    code, _, err = server.run(*red, "--model", "hf:owner/colours", HF_TOKEN=None)
    assert code == 2 and "answered 401" in err and "Traceback" not in err
    code, first, err = server.run(*red, "--model", "hf:owner/colours")
    assert code == 0 and records(first)[0]["name"] == "red" and "Downloading" in err

    server.requests.clear()
    plugin = tmp_path / "plugin"
    assert server.run("new-plugin", "hues", "--model", "hf:owner/colours", "--out", plugin)[0] == 0
    assert {verb for verb, *_ in server.requests} == {"HEAD"} and not list(
        plugin.rglob("*.safetensors")
    )
    install(plugin, "hues", "speciesid_hues")
    repo.commits["f" * 40] = {}  # The pin must not follow the branch.
    env = {"PYTHONPATH": f"{SITE}{os.pathsep}{plugin}", "HF_HUB_CACHE": tmp_path / "empty"}
    _, pinned, _ = server.run(*red, "--task", "hues", **env)
    assert records(pinned)[0]["candidates"] == records(first)[0]["candidates"]


def test_nothing_is_exposed_or_replaced_unasked(server, model):
    command = ("push", model, "owner/open")
    assert server.run(*command, "--public")[0] == 0 and not server.repos["owner/open"].private
    assert "is public. Pass --public" in server.run(*command, "--overwrite")[2]
    assert "--overwrite" in server.run(*command, "--public")[2]
    assert len(server.repos["owner/open"].commits) == 2
    assert server.run(*command, "--public", "--overwrite")[0] == 0
    code, _, err = server.run("push", model, "owner/new", HF_TOKEN="hf_wrong")
    assert code == 2 and "401" in err and "hf auth login" in err and "hf_wrong" not in err


def test_a_dry_run_sends_nothing(server, model):
    code, out, _ = server.run("push", model, "owner/name", "--dry-run", "--dataset", "some/photos")
    assert code == 0 and "private" in out and "- some/photos" in out and not server.requests
    assert "hf auth login" in server.run("push", model, "owner/name", HF_TOKEN=None)[2]


def test_the_users_own_card_and_metadata_are_kept(model_copy):
    card = model_copy / "README.md"
    text = f"---\nlicense: mit\nlanguage: en\n---\n{card.read_text()}\nMy own words.\n"
    card.write_text(text, "utf-8-sig", newline="\r\n")
    sent = ModelCard(push(model_copy, "owner/name", dry_run=True).card)
    assert (sent.data.license, sent.data.language) == ("mit", "en") and "My own" in sent.text
    with pytest.raises(SpeciesIdError, match="owner/name"):
        push(model_copy, "name", dry_run=True)


@pytest.mark.parametrize(
    ("credit", "what"),
    [
        ("From /home/me/cards", "local path"),
        (r"See C:\Users\me", "local path"),
        ("In ~/photos", "local path"),
        (TOKEN, "token"),
        ("Roost at 24.8801, 102.8329", "coordinates"),
        ("lat 51.5073 lon -0.1277", "coordinates"),
        ("At 24°52'48\"N", "coordinates"),
        ("https://example.org/a/b, doi 10.1155/2024/8254130, CC BY 4.0, 1/2/2026, and/or", None),
    ],
)
def test_private_details_stop_it(model_copy, credit, what):
    config = json.loads((model_copy / "config.json").read_bytes())
    config["training"]["credit"] = credit
    (model_copy / "config.json").write_text(json.dumps(config))
    if what:
        with pytest.raises(ModelError, match=f"training.credit seems to hold (a )?.*{what}"):
            push(model_copy, "owner/name", dry_run=True)
    else:
        assert push(model_copy, "owner/name", dry_run=True).files
        assert push("birds-525", "owner/name", dry_run=True).files


def test_an_unpinned_name_follows_the_hub_and_a_pinned_one_needs_no_network(server, model, photos):
    def version(reference, **env):
        command = ("predict", photos / "red/0.png", "--format", "jsonl", "--model", reference)
        return records(server.run(*command, **env)[1])[0]["model"]

    pinned = server.run("push", model, "owner/name")[1].strip()
    first, commits = version("hf:owner/name"), server.repos["owner/name"].commits
    files = list(commits.values())[-1]
    commits["e" * 40] = files | {"config.json": files["config.json"] + b"\n"}
    assert first != version("hf:owner/name") == version("hf:owner/name", HF_HUB_OFFLINE=1)
    server.requests.clear()
    assert version(pinned) == first and not server.requests


def test_a_busy_hub_is_not_called_a_missing_connection(cli, photos, monkeypatch):
    def refuse(*args, **more):
        error = OSError("Too Many Requests")
        error.response = SimpleNamespace(status_code=429)
        raise LookupError from error

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    err = cli("predict", photos, "--model", "hf:owner/busy")[2]
    assert "429" in err and "Wait" in err and "internet" not in err
