"""Enough of the Hub's HTTP interface to publish and download, in memory."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler
from typing import ClassVar

TOKEN = "hf_made_up"


def digest(content):
    return hashlib.sha256(content).hexdigest()


def git_blob(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Hub(BaseHTTPRequestHandler):
    repos: ClassVar = {}
    blobs: ClassVar = {}
    commits: ClassVar = []

    def log_message(self, *_):
        pass

    def answer(self, body=b"", status=200, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in [("Content-Length", len(body)), *headers]:
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def sha(self, repo):
        return digest(b"".join(self.repos[repo].values()))[:40]

    def do_GET(self):
        if match := re.match(r"/api/models/(.+)/revision/", self.path):
            return self.answer({"id": match[1], "sha": self.sha(match[1])})
        match = re.match(r"/(.+)/resolve/[^/]+/(.+)", self.path)
        if not match or match[1] not in self.repos:
            return self.answer(status=404, headers=[("X-Error-Code", "RepoNotFound")])
        content, commit = self.repos[match[1]].get(match[2]), ("X-Repo-Commit", self.sha(match[1]))
        if content is None:
            return self.answer(status=404, headers=[commit, ("X-Error-Code", "EntryNotFound")])
        if match[1].startswith("cut/") and self.command == "GET" and match[2] != "config.json":
            return self.answer(content[:1000])
        return self.answer(content, headers=[commit, ("ETag", f'"{digest(content)}"')])

    do_HEAD = do_GET

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        self.blobs[digest(content)] = content
        self.answer()

    def do_POST(self):
        body, home = self.rfile.read(int(self.headers["Content-Length"])), self.headers["Host"]
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.answer({"error": "Invalid credentials"}, 401)
        if match := re.match(r"/api/models/(.+)/commit/", self.path):
            for line in map(json.loads, body.splitlines()[1:]):
                file = line["value"]
                content = self.blobs.get(file.get("oid")) or base64.b64decode(file["content"])
                self.repos[match[1]][file["path"]] = content
            self.commits.append(match[1])
            sha = self.sha(match[1])
            return self.answer(
                {"commitOid": sha, "commitUrl": f"http://{home}/{match[1]}/commit/{sha}"}
            )
        request = json.loads(body)
        if self.path == "/api/repos/create":
            repo = f"{request['organization']}/{request['name']}"
            status = 409 if repo in self.repos else 200
            self.repos.setdefault(repo, {})
            return self.answer({"url": f"http://{home}/{repo}"}, status)
        if match := re.match(r"/api/models/(.+)/preupload/", self.path):
            return self.answer(
                {"files": [self.plan(match[1], f["path"]) for f in request["files"]]}
            )
        if self.path.endswith("/objects/batch"):
            upload = {"actions": {"upload": {"href": f"http://{home}/blob"}}}
            return self.answer({"objects": [item | upload for item in request["objects"]]})
        return self.answer({})

    def plan(self, repo, path):
        large, old = path.endswith(".safetensors"), self.repos[repo].get(path)
        oid = old and (digest if large else git_blob)(old)
        mode = "lfs" if large else "regular"
        return {"path": path, "uploadMode": mode, "shouldIgnore": False, "oid": oid}
