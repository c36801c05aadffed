"""The manifest, the lock, targets and index pages, as text."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from registry.errors import InputError, RegistryError, UnavailableError
from registry.packages.http import Page
from registry.packages.python.pages import parse_page, wheels_in
from registry.packages.python.wheels import pythons_of
from registry.packages.resolving import resolve
from registry.project.lock import Lock, lock_path, parse_lock, render_lock
from registry.project.manifest import read_manifest
from registry.project.project import BUNDLED_MANIFEST, bundled_lock
from registry.project.targets import parse_target, pick_versions
from tests.helpers.cli import registry_json

CLEAN = """\
[backends.onnx]
versions = ">=1.18"
pick = "minor"
options = { optimization = "none" }

[[models]]
path = "models/a.onnx"
inputs = "a.npz"

[[expected-failures]]
backend = "onnx<2"
case = "sampling/normal"
reason = "Why"
"""
LOCK = render_lock(
    Lock({"onnx": bundled_lock().requests["onnx"]}, tuple(bundled_lock().releases_of("onnx")[-1:]))
)


def read(tmp_path, content):
    path = tmp_path / "registry.toml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_manifest(path)


def test_the_bundled_lock_is_current_and_in_its_one_spelling():
    assert resolve(BUNDLED_MANIFEST, check=True, offline=True)[0].changes == ()
    assert render_lock(bundled_lock()) == lock_path(BUNDLED_MANIFEST).read_text()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", " \r\n"),
        CLEAN.replace("backends.onnx", "Backends.ONNX").replace('pick = "minor', 'Pick = " Minor '),
        CLEAN.replace("expected-failures", "expected_failures").replace(">=1.18", " >= 1.18"),
        CLEAN.replace('"models/a.onnx"', r"'models\a.onnx'").replace('"a.npz"', '["a.npz"]'),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, saved):
    assert read(tmp_path, saved) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("versions", "version", 2, "unknown key 'backends.onnx.version'; did you mean 'versions'"),
        ('">=1.18"', '"1.18"', 2, "'1.18' is not a version specifier"),
        ('">=1.18"', "1.18", 2, "should be a valid string"),
        ('">=1.18"', '["==1.18", "1.20"]', 2, "'1.20' is not a version specifier"),
        ('"a.npz"', r'"a\u0000"', 8, "cannot hold a NUL"),
        ('"minor"', '"major"', 3, "should be 'all', 'minor' or 'latest'"),
        ('pick = "minor"', 'index = "other"', 3, "there is no index 'other'"),
        ('"none"', '"some"', 4, "must be one of none, basic"),
        ("optimization", "speed", 4, "no option 'speed'"),
        ("backends.onnx", "backends.onnxruntime", 1, "is called 'onnx'"),
        ('inputs = "a.npz"', "rtol = nan", 8, "finite"),
        ('inputs = "a.npz"', "[[models]]", 8, "models needs the key 'path'"),
        ('reason = "Why"', 'reason = "Why', 13, "not valid TOML"),
        ("[[models]]", '[indexes]\nx = "ftp://me:hunter2@host"\n[[models]]', 7, "not an http"),
        ('"a.npz"', "[" * 5000, None, "nested past the limit"),
    ],
)
def test_a_fault_in_the_manifest_is_named_with_its_line(tmp_path, old, new, line, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read(tmp_path, CLEAN.replace(old, new))
    assert line in (caught.value.line, None)
    assert "hunter2" not in str(caught.value)


def test_an_oversized_manifest_is_refused(tmp_path):
    with pytest.raises(InputError, match="limit of 16 MiB"):
        read(tmp_path, "#" * (2**24 + 1))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1\n", "version = 2\n", "format 2 is newer"),
        ("[packages.wheels]", '[packages.wheels]\n"\\u0000" = "bytes"', "malformed wheel tag"),
        ('"sha256:', '"md5:', "malformed SHA-256 hash"),
        ('name = "numpy"', 'name = "--index-url=x"', "malformed name"),
        ('backend = "onnx"\nversion = "', 'backend = "onnx"\nversion = "9', "does not install"),
    ],
)
def test_a_damaged_lock_is_refused(old, new, cause):
    for _ in ("parsed", "from the cache"):
        with pytest.raises(InputError, match=cause):
            parse_lock(LOCK.replace(old, new), Path("registry.lock"))


@given(st.data())
def test_a_lock_with_lines_missing_is_refused_or_survives_a_round_trip(data):
    lines = LOCK.splitlines()
    del lines[(at := data.draw(st.integers(0, 30))) : at + data.draw(st.integers(1, 8))]
    try:
        lock = parse_lock("\n".join(lines), Path("registry.lock"))
    except RegistryError:
        return
    assert parse_lock(render_lock(lock), Path("registry.lock")) == lock


@given(st.text("onx<>=!~*,.| 0123456789", max_size=20))
def test_a_target_is_refused_or_reads_back_from_its_own_spelling(text):
    try:
        target = parse_target(f"onnx{text}")
    except InputError:
        return
    assert parse_target(str(target)) == target


@given(st.sets(st.tuples(*[st.integers(0, 3)] * 3), min_size=1))
def test_picking_keeps_the_highest_of_each_series(numbers):
    versions = [Version(".".join(map(str, each))) for each in numbers]
    highest = {each[:2]: each for each in sorted(numbers)}
    assert [x.release for x in pick_versions(versions, "minor")] == sorted(highest.values())
    assert pick_versions(versions, "latest") == [max(versions)]


@pytest.mark.parametrize(
    ("suffix", "pythons"),
    [
        ("cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64", [11]),
        ("13775-cp310-cp310-win_amd64", [10]),
        ("cp312-abi3-macosx_11_0_arm64", [12, 13]),
        ("py2.py3-none-any", [10, 11, 12, 13]),
        ("cp313-cp313t-win_amd64", []),
        ("cp313-cp313-ios_13_0_arm64_iphoneos", []),
    ],
)
def test_wheel_tags_decide_the_pythons(suffix, pythons):
    assert sorted(pythons_of(suffix) & {10, 11, 12, 13}) == pythons


def test_html_pages_are_read_as_mirrors_write_them():
    body = b"""<HTML><BASE href="/pool/"><base href="/other/">
        <A HREF="a-1.0%%2Bcpu-py3-none-any.whl#SHA256=%b&egg=a"
        data-requires-python="&gt;=3.9" data-yanked>x</A><a href="a-1.0.tar.gz">y</a>
        <a href="b-1.0-py3-none-any.whl">z</a><a name="top"></a>""" % (b"AB" * 32)
    (wheel,) = wheels_in(parse_page(Page("http://index/simple/a/", "text/html", body)), "a")
    assert (str(wheel.version), wheel.file.sha256, wheel.file.yanked) == ("1.0+cpu", "ab" * 32, "")
    assert wheel.file.url == "http://index/pool/a-1.0%2Bcpu-py3-none-any.whl"
    assert wheel.file.requires_python == ">=3.9"


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("application/json", b"<html>"),
        ("application/json", b'{"files": [{"filename": "x"}]}'),
        ("application/json", b'{"meta": {"api-version": "2.0"}, "files": []}'),
        ("application/json", b"[" * 100_000),
        ("image/png", b""),
    ],
    ids=["html", "no-url", "newer-api", "deep", "image"],
)
def test_other_pages_are_refused(kind, body):
    with pytest.raises(UnavailableError, match="not a Simple API page"):
        parse_page(Page("http://index/simple/a/", kind, body))


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('[backends.onnx]\npick = "most"\nversion = "1"\n[[models]]\nrtol = -1', [2, 3, 4, 5]),
        ('[backends.onx]\n[backends.onnx]\nindex = "gone"', [1, 3]),
        ("[backends.onnx]\n[backends.ONNX]", [1]),
    ],
)
def test_audit_reports_every_fault_of_a_manifest(tmp_path, text, lines):
    (tmp_path / "registry.toml").write_text(text)
    findings = registry_json("audit", tmp_path, code=1)["findings"]
    assert [(x["rule"], x["line"]) for x in findings] == [("invalid-manifest", n) for n in lines]
