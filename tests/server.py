"""A loopback web server that can misbehave on request."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from client import sha256


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def send(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body) if length is None else length))
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        server.requests.append((path, dict(self.headers)))
        body = server.files.get(path)
        if server.faults:
            server.faults.pop(0)(self, body)
        elif body is None:
            self.send(404)
        elif wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, end = int(wanted[1]), min(int(wanted[2] or len(body)), len(body) - 1)
            if start >= len(body):
                self.send(416)
            else:
                self.send(206, body[start : end + 1], Content_Range=f"bytes {start}-{end}/{len(body)}")
        else:
            self.send(200, body, Content_Type="text/html" if path.endswith("/") else "application/octet-stream")

    def do_HEAD(self):
        body = self.server.files.get(self.path)
        self.send(404 if body is None else 200, length=len(body or b""))

    def do_PUT(self):
        self.server.files[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.send(201)


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests = {}, []
        self.faults = []  # each answers one request, in place of the server
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def publish(self, content, name="demo-1.0.tar.gz"):
        """Returns the file as a `source` table."""
        self.files[f"/{name}"] = content
        return {"url": f"{self.url}/{name}", "sha256": sha256(content)}
