"""Targets: what is selected, against ``packaging``; and the specifiers in a Unity manifest."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from registry.errors import InputError
from registry.hooks.loading import installed
from registry.packages.addresses import exposure, host_of, public
from registry.packages.python.indexes import Indexes
from registry.packages.python.selection import Selector
from registry.packages.unity import specifiers
from registry.project.lock import Lock, LockedRelease, Request
from registry.project.project import Project
from registry.project.targets import parse_target, split_target
from registry.support.observer import SILENT
from registry.support.urls import redact
from registry_plugins.unity.specifiers import matching, picked

WORDS = b"== === != <= >= ~= || , .* rc1 .post1 .dev0 +cpu 1! -exp.2 1.2.0 :// @ ?path= #".split()
PLAIN = ["0.9.0", "1.0.0", "1.2.0", "1.2.1", "2.0.0", "2.1.3"]
RELEASES = [*PLAIN, "1.2.1+cpu", "2.1.3.post1", "3.0.0rc1"]


def seeds():
    yield from (b"onnx", b" ONNX >= 1, <2.1 ", b"onnx==1.2.0 || ==2.*", b"onnx~=1.2,!=1.2.1")
    yield from (b"onnx==1.2.1+cpu||==3rc1", b"sentis==1.2.0-exp.2", b"onnx==1,==2||>1")
    yield from (b"git+ssh://git@host/a.git?path=/b#v1", b"https://me:pw@host/a.git", b"file:../a")


def check(data):
    text = data.decode(errors="surrogateescape")  # As in a command line.
    redact(text), public(text), exposure(text), host_of(text), specifiers.flaw(text)
    with suppress(InputError):
        _check_unity(split_target(text)[1])
    target = parse_target(text)
    assert parse_target(str(target)) == target
    str(target).encode()
    alternatives = split_target(text)[1].split("||") if target.versions else [""]
    wanted = {x for each in alternatives for x in SpecifierSet(each).filter(map(Version, RELEASES))}
    assert all(map(target.versions.admits, wanted))
    assert all(target.versions.admits(x) for x in RELEASES if target.versions.pinned(x))
    found = None
    with suppress(InputError):
        found = _selector().select(installed().backend("onnx"), target.versions)
    found = {Version(each.version) for each in found or ()}
    if target.versions:
        # A pin that a lock answers is not asked of the index, which may have other local builds.
        assert found <= wanted
        assert {x.public for x in found} == {x.public for x in wanted}


def _check_unity(specifier):
    picked(matching(specifier, [*PLAIN, "2.2.0-exp.1"]), "minor")
    if re.fullmatch(r"[\d.*<>=!~,| ]+", specifier) and specifier != "*":
        found = set(matching(specifier, PLAIN)).intersection(PLAIN)
        with suppress(ValueError):
            alternatives = list(map(SpecifierSet, specifier.split("||")))
            assert found == {x for each in alternatives for x in each.filter(PLAIN)}


@cache
def _selector():
    """A project whose lock has every release on its index, so that nothing is left to solve."""
    page = Path("simple/onnxruntime/index.html").absolute()
    page.parent.mkdir(parents=True)
    page.write_text("".join(f'<a href="onnxruntime-{x}-py3-none-any.whl">' for x in RELEASES))
    project = Project(Path())
    vars(project)["lock"] = Lock(
        {"onnx": Request("onnxruntime", "", "all", "default")},
        tuple(LockedRelease("onnx", version, "", "", ()) for version in RELEASES),
    )
    return Selector(project, Indexes({"default": page.parents[1].as_uri()}, offline=True), SILENT)
