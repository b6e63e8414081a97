"""An HTTP client that holds every answer against the OpenAPI document."""

import http.client
import io
import json
import re
import subprocess
from contextlib import closing, contextmanager
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import numpy as np
from jsonschema import Draft202012Validator
from PIL import Image

from edge_sdk.web.openapi import document
from tests.commands import spawn
from tests.encoders import picture

TOKEN, ASK_TOKEN = "a-token-that-can-teach", "a-token-that-can-only-ask"


class Answer(NamedTuple):
    status: int
    body: Any
    headers: Any


def png(image):
    Image.fromarray(np.asarray(image)).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def shot(kind, number):
    return png(picture(kind, number))


def multipart(images, name="image"):
    """Only every other part has a file name."""
    body = b"".join(
        b'--edge\r\nContent-Disposition: form-data; name="%s"%s\r\n\r\n%s\r\n'
        % (name.encode(), b"" if at % 2 else b'; filename="%d.png"' % at, image)
        for at, image in enumerate(images)
    )
    return body + b"--edge--\r\n", {"Content-Type": "multipart/form-data; boundary=edge"}


class Client:
    def __init__(self, url, tls=None):
        self.url, self.tls = url, tls
        self.checked = set()

    def connect(self):
        host = urlsplit(self.url).netloc
        if self.tls:
            return closing(http.client.HTTPSConnection(host, timeout=60, context=self.tls))
        return closing(http.client.HTTPConnection(host, timeout=60))

    def ask(self, method, path, body=None, *, token=TOKEN, headers=(), **query):
        """A list as the body is sent as parts. `label` is the parameter `class`."""
        query = {{"label": "class"}.get(name, name): value for name, value in query.items()}
        body, sent = multipart(body) if isinstance(body, list) else (body, {})
        sent |= {"Authorization": f"Bearer {token}"} if token else {}
        with self.connect() as connection:
            address = f"{path}?{urlencode(query, doseq=True)}" if query else path
            connection.request(method, address, body, {**sent, **dict(headers)})
            response = connection.getresponse()
            content = response.read()
        is_json = response.headers["Content-Type"] == "application/json"
        answer = Answer(
            response.status, json.loads(content) if is_json else content, response.headers
        )
        self._check(method, path.partition("?")[0], answer)
        return answer

    def __call__(self, method, path, body=None, **options):
        answer = self.ask(method, path, body, **options)
        assert answer.status in (200, 201), answer.body
        return answer.body

    def teach(self, label, kind, shots, **options):
        return self("POST", "/v1/examples", [shot(kind, n) for n in shots], label=label, **options)

    def _check(self, method, path, answer):
        template = re.sub(r"^(/v1/(examples|frames|lessons))/[^/]+", r"\1/{id}", path)
        if operation := document()["paths"].get(template, {}).get(method.lower()):
            described = operation["responses"].get(str(answer.status))
            assert described or answer.status >= 400
            if content := (described or operation["responses"]["default"]).get("content"):
                schema = content[answer.headers["Content-Type"]]["schema"]
                if not isinstance(answer.body, bytes):
                    Draft202012Validator({**schema, "components": _strict()}).validate(answer.body)
            self.checked |= {operation["operationId"]} if answer.status < 400 else set()


@cache
def _strict():
    """The document lets later releases add keys, but today's answers have none that it lacks."""
    schemas = document()["components"]["schemas"]
    return {"schemas": {k: {**one, "additionalProperties": False} for k, one in schemas.items()}}


@contextmanager
def served_by_command(home, *options, **popen):
    words = "serve", "--home", home, "--listen", "127.0.0.1:0", *options
    with spawn("edge_sdk", *words, stdout=subprocess.PIPE, text=True, **popen) as process:
        try:
            line = process.stdout.readline()
            assert "ready" in line
            yield process, Client(line.split()[-1])
        finally:
            process.kill()
