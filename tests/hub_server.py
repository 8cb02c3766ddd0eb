"""The part of the Hugging Face Hub's HTTP API that uploads and downloads a model, on loopback."""

import base64
import hashlib
import json
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from support import serving

TOKEN = "hf_" + "t0ken" * 7


@contextmanager
def hub(home):
    """Gives the Hub's state, and in `env` what points a client at it."""
    state = SimpleNamespace(repos={}, blobs={}, requests=[])

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            state.requests.append((self.command, self.path, self.body))
            self.known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
            for pattern, route in ROUTES.items():
                if match := re.fullmatch(pattern, f"{self.command} {self.path.partition('?')[0]}"):
                    refused = self.command == "POST" and not self.known
                    return self.reply({}, 401) if refused else route(self, *match.groups())
            self.reply({}, 404)

        do_GET = do_HEAD = do_POST = do_PUT = handle_any

        def log_message(self, *args):
            pass

        def reply(self, body, status=200, **headers):
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content_Length": len(body), **headers}.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        def create(self):
            asked = json.loads(self.body)
            name = f"{asked['organization']}/{asked['name']}"
            status = 409 if name in state.repos else 200
            private = asked.get("visibility") == "private" or asked.get("private") is True
            state.repos.setdefault(name, SimpleNamespace(private=private, commits={"0" * 40: {}}))
            self.reply({"url": f"{state.address}/{name}"}, status)

        def info(self, name):
            if not (repo := state.repos.get(name)):
                return self.reply({}, 401)
            sha, files = list(repo.commits.items())[-1]
            siblings = [{"rfilename": path} for path in files]
            self.reply({"id": name, "private": repo.private, "sha": sha, "siblings": siblings})

        def preupload(self):
            modes = [
                {"path": path, "shouldIgnore": False, "uploadMode": "lfs" if large else "regular"}
                for path in (each["path"] for each in json.loads(self.body)["files"])
                for large in [path.endswith(".safetensors")]
            ]
            self.reply({"files": modes})

        def batch(self):
            objects = json.loads(self.body)["objects"]
            for each in objects:
                each["actions"] = {"upload": {"href": f"{state.address}/lfs/{each['oid']}"}}
            self.reply({"transfer": "basic", "objects": objects})

        def put(self, oid):
            state.blobs[oid] = self.body
            self.reply({}, 200 if hashlib.sha256(self.body).hexdigest() == oid else 400)

        def commit(self, name):
            commits = state.repos[name].commits
            files = dict(list(commits.values())[-1])
            for line in map(json.loads, self.body.splitlines()):
                value = line["value"]
                if line["key"] == "file":
                    files[value["path"]] = base64.b64decode(value["content"])
                elif line["key"] == "lfsFile":
                    files[value["path"]] = state.blobs[value["oid"]]
            commits[sha := hashlib.sha1(b"%d" % len(commits) + self.body).hexdigest()] = files
            self.reply({"commitOid": sha, "commitUrl": f"{state.address}/{name}/commit/{sha}"})

        def resolve(self, name, revision, path):
            repo = state.repos.get(name)
            if not repo or (repo.private and not self.known):
                return self.reply({}, 401, X_Error_Code="RepoNotFound")
            sha = list(repo.commits)[-1] if revision == "main" else revision
            body = repo.commits[sha][path]
            self.reply(body, X_Repo_Commit=sha, ETag=f'"{hashlib.sha256(body).hexdigest()}"')

    repo = r"([\w.-]+/[\w.-]+)"
    ROUTES = {
        "POST /api/repos/create": Handler.create,
        "POST /api/validate-yaml": lambda handler: handler.reply({}),
        f"GET /api/models/{repo}(?:/revision/main)?": Handler.info,
        "POST /api/models/.+/preupload/main": Handler.preupload,
        "POST /.+\\.git/info/lfs/objects/batch": Handler.batch,
        r"PUT /lfs/(\w+)": Handler.put,
        f"POST /api/models/{repo}/commit/main": Handler.commit,
        f"(?:GET|HEAD) /{repo}/resolve/(\\w+)/(.+)": Handler.resolve,
    }
    with serving(Handler) as state.address:
        state.env = {
            "HF_ENDPOINT": state.address,
            "HF_HOME": home,
            "HF_HUB_CACHE": home / "hub",
            "HF_TOKEN": TOKEN,
            "HF_HUB_DISABLE_XET": "1",  # The client then uploads by Git LFS's open protocol.
            "HF_HUB_OFFLINE": None,
        }
        yield state
