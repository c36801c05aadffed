"""Index pages: files hold what their readers rely on, and both forms of a page say the same."""

import json
import re
from dataclasses import replace
from html import escape
from urllib.parse import quote, urlsplit

from registry.packages.http import Page
from registry.packages.python.listing import Offer
from registry.packages.python.pages import File, parse_page, wheels_in
from registry.packages.python.wheels import describe_pythons

WORDS = [
    *b"<base <!-- --> <![ <script> &#x &amp; %2F %00 \\ud800 \\u0000 null true -1 1e999".split(),
    *b"data-yanked #sha256= #md5= http://[ file:/// .py2 ===3 +local 1! ~= .* 9999-12-31".split(),
]
URL = "http://127.0.0.1/simple/toy/"


def seeds():
    names = ("toy-1.0-py3-none-any.whl", "Toy-2.0rc1+cpu-1-cp311-abi3-win32.any.whl", "toy-1.tgz")
    files = [File(name, f"../{quote(name)}", "ab" * 32, ">=3.10") for name in names]
    files[0] = replace(files[0], yanked="bad", size=7)
    yield _as_json(files).replace(b"null", b'"2024-01-02T03:04:05.678Z"')
    yield b'<!DOCTYPE html><base href="/files/">' + _as_html(files)


def check(data):
    files = _read(data)
    for file in files:
        file.filename.encode(), file.url.encode(), urlsplit(file.url).port
        assert file.sha256 is None or re.fullmatch("[0-9a-f]{64}", file.sha256)
        assert file.size is None or (type(file.size) is int and file.size >= 0)
        assert urlsplit(file.url).scheme != "file"
    for wheel in wheels_in(files, "toy"):
        assert re.fullmatch(r"[\w.+!-]+", wheel.file.filename, re.ASCII)
        assert re.fullmatch(r"(\d[\w.]*-)?[\w.]+-[\w.]+-[\w.]+", wheel.suffix)
        if pythons := Offer(wheel.version, (wheel,)).pythons:
            describe_pythons(pythons)
    assert _read(_as_json(files)) == files
    plain = [x for x in files if x.url.endswith(f"/{quote(x.filename)}") and "?" not in x.url]
    assert _read(_as_html(plain)) == [replace(file, size=None) for file in plain]


def _read(body):
    kind = "application/vnd.pypi.simple.v1+json" if body.startswith(b"{") else "text/html"
    return parse_page(Page(URL, kind, body))


def _as_json(files):
    entries = [
        {
            "filename": file.filename,
            "url": file.url,
            "hashes": {"sha256": file.sha256} if file.sha256 else {},
            "requires-python": file.requires_python,
            "yanked": file.yanked is not None and (file.yanked or True),
            "upload-time": file.uploaded and file.uploaded.isoformat(),
            "size": file.size,
        }
        for file in files
    ]
    return json.dumps({"meta": {"api-version": "1.1"}, "files": entries}).encode()


def _as_html(files):
    links = []
    for file in files:
        attributes = {
            "href": file.url + (f"#sha256={file.sha256}" if file.sha256 else ""),
            "data-requires-python": file.requires_python,
            "data-yanked": file.yanked,
            "data-upload-time": file.uploaded and file.uploaded.isoformat(),
        }
        given = (f'{name}="{escape(x)}"' for name, x in attributes.items() if x is not None)
        links.append(f"<a {' '.join(given)}>{escape(file.filename)}</a>\n")
    return "".join(links).encode()
