"""Enough of the Hub's HTTP interface, on loopback, for the real client to push and pull models."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import yaml

LICENCES = ("unknown", "other", "mit", "cc-by-4.0")  # a few of the Hub's
TOKEN = "good-token"
REPO = r"(?P<repo>[^/]+/[^/]+)"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.private, self.large_files, self.commits = {}, {}, {}, []
        self.refuses_commit = lambda repo: False

    def sha(self, repo):
        return hashlib.sha1(f"{repo}{[c for c in self.commits if c[0] == repo]}".encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path)
        writes = self.command == "POST" or "auth-check" in path
        if writes and self.headers.get("Authorization") != f"Bearer {TOKEN}" and "validate-yaml" not in path:
            return self.reply({"error": "Invalid credentials"}, 401)
        for pattern, route in ROUTES.items():
            if match := re.fullmatch(pattern, path):
                if "repo" in match.groupdict() and match["repo"] not in self.server.repos:
                    return self.reply({}, 404, {"X-Error-Code": "RepoNotFound"})
                return route(self, body, **match.groupdict())
        return self.reply({}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = handle_any

    def reply(self, content, status=200, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def create(self, body):
        request = json.loads(body)
        repo = f"{request['organization'] or 'user'}/{request['name']}"
        status = 409 if repo in self.server.repos else 200
        self.server.repos.setdefault(repo, {})
        self.server.private.setdefault(repo, request.get("visibility") == "private")
        self.reply({"url": f"{self.server.url}/{repo}"}, status)

    def validate_card(self, body):
        header = re.match(r"---\n(.*?)\n---\n", json.loads(body)["content"], re.DOTALL)
        metadata, errors = yaml.safe_load(header[1]) if header else {}, []
        if metadata.get("license", "other") not in LICENCES:
            errors.append(f'"license" must be one of [{", ".join(LICENCES)}]')
        for result in (result for model in metadata.get("model-index", ()) for result in model["results"]):
            if not re.fullmatch(r"([\w-]+/)?[\w.-]+", result["dataset"]["type"], re.ASCII):
                errors.append('"dataset.type" fails to match the required pattern')
        self.reply({"errors": [{"message": error} for error in errors]}, 400 if errors else 200)

    def info(self, body, repo):
        self.reply({"id": repo, "sha": self.server.sha(repo), "private": self.server.private[repo]})

    def preupload(self, body, repo):
        paths = [file["path"] for file in json.loads(body)["files"]]
        modes = {path: "lfs" if path.endswith((".safetensors", ".npy")) else "regular" for path in paths}
        self.reply(
            {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]}
        )

    def batch(self, body, repo):
        objects = [
            o | {"actions": {"upload": {"href": f"{self.server.url}/put/{o['oid']}"}}}
            for o in json.loads(body)["objects"]
        ]
        self.reply({"transfer": "basic", "objects": objects})

    def put(self, body, oid):
        self.server.large_files[oid] = body
        self.reply({})

    def commit(self, body, repo):
        if self.server.refuses_commit(repo):
            return self.reply({"error": "Try later"}, 400)
        files = self.server.repos[repo]
        for key, value in ((line["key"], line["value"]) for line in map(json.loads, body.splitlines())):
            if key == "header":
                self.server.commits.append((repo, value["summary"]))
            elif key == "deletedFile":
                del files[value["path"]]
            else:
                files[value["path"]] = (
                    base64.b64decode(value["content"]) if key == "file" else self.server.large_files[value["oid"]]
                )
        sha = self.server.sha(repo)
        return self.reply({"commitOid": sha, "commitUrl": f"{self.server.url}/{repo}/commit/{sha}"})

    def tree(self, body, repo, folder):
        files = {path: data for path, data in self.server.repos[repo].items() if path.startswith(folder or "")}
        self.reply(
            [
                {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for path, data in files.items()
            ]
        )

    def resolve(self, body, repo, name):
        headers = {"X-Repo-Commit": self.server.sha(repo)}
        if (data := self.server.repos[repo].get(name)) is None:
            return self.reply({}, 404, headers | {"X-Error-Code": "EntryNotFound"})
        return self.reply(data, headers=headers | {"ETag": f'"{hashlib.sha1(data).hexdigest()}"'})


ROUTES = {
    "/api/repos/create": Handler.create,
    "/api/validate-yaml": Handler.validate_card,
    f"/api/models/{REPO}(?:/revision/.+|/auth-check/write)?": Handler.info,
    f"/api/models/{REPO}/preupload/.+": Handler.preupload,
    f"/api/models/{REPO}/commit/.+": Handler.commit,
    f"/api/models/{REPO}/tree/[^/]+(?:/(?P<folder>.+))?": Handler.tree,
    rf"/{REPO}\.git/info/lfs/objects/batch": Handler.batch,
    "/put/(?P<oid>.+)": Handler.put,
    f"/{REPO}/resolve/[^/]+/(?P<name>.+)": Handler.resolve,
}


@contextmanager
def running_hub():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
