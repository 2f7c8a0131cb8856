"""As much of the Hugging Face hub's HTTP API as a download uses, on loopback."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "1" * 40


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}  # id: folder
        self.commit = COMMIT  # of the main branch
        self.refusal = None  # (status, headers), for every file
        self.info = {}  # added to every repository's description
        self.claimed_sizes = {}  # file name: bytes
        self.requests = []
        self.downloads = []


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append(self.path)
        route = re.match(r"(?:/api/models)?/([^/]+/[^/?]+)(?:/(tree|resolve)/[^/?]+/?([^?]*))?", self.path)
        repository, action, file = route.groups() if route else (None, None, None)
        folder = hub.repositories.get(repository)
        if folder is None:
            self.reply(401, b"", {"X-Error-Code": "RepoNotFound"})
        elif action is None:
            self.reply(200, json.dumps({"id": repository, "sha": hub.commit, **hub.info}).encode())
        elif action == "tree":
            files = {p.relative_to(folder).as_posix(): p.stat().st_size for p in folder.rglob("*") if p.is_file()}
            tree = [{"type": "file", "path": p, "size": n, "oid": "0"} for p, n in (files | hub.claimed_sizes).items()]
            self.reply(200, json.dumps(tree).encode())
        elif hub.refusal:
            self.reply(hub.refusal[0], b"", hub.refusal[1])
        else:
            if self.command == "GET" and "Range" not in self.headers:  # a range is a look at the header
                hub.downloads.append(file)
            content = (folder / file).read_bytes()
            self.reply(200, content, {"X-Repo-Commit": hub.commit, "ETag": hashlib.sha256(content).hexdigest()})

    do_HEAD = do_GET

    def reply(self, status, content, headers=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *arguments):
        """Keep the tests' output clean."""
