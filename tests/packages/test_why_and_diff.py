from dataclasses import replace

import pytest

from registry.errors import ConflictError, InputError
from registry.packages.diffing import diff
from registry.packages.explaining import why
from registry.project.lock import Lock, LockedRelease, Package, Request, render_lock
from tests.helpers.cli import registry, registry_json
from tests.helpers.unity import Project, entry, write

GIT = "https://git.example.com/kit.git"


def unity_lock(path, **entries):
    return write(path, {"dependencies": entries})


def python_lock(path, **numpy_by_release):
    def package(name, version, digit="0"):
        return Package(name, version, "default", "", {"py3-none-any": f"sha256:{digit * 64}"})

    releases = []
    for key, numpy in numpy_by_release.items():
        version = key[1:].replace("_", ".")
        packages = package("onnxruntime", version), package("numpy", *numpy.split())
        extra = replace(package("ml-dtypes", "1.0"), marker="os_name == 'nt'")
        releases.append(LockedRelease("onnx", version, ">=3.10", "", (*packages, extra)))
    requests = {"onnx": Request("onnxruntime", ">=1", "all", "default")}
    return write(path, render_lock(Lock(requests, tuple(releases))))


def moves(old, new):
    return [(g.kind, c.name, c.old, c.new) for g in diff(old, new) for c in g.changes]


def test_why_shows_each_asker_and_the_way_to_it(tmp_path):
    project = Project(tmp_path).ask({"a": "1.0.0", "c": "1.0.0"})
    project.locked(
        {
            "a": entry("1.0.0", needs={"b": "1.0.0"}),
            "b": entry("1.0.0", 1, needs={"c": "2.0.0"}),
            "c": entry("2.0.0", 2, needs={"a": "1.0.0"}),
        }
    )
    assert registry("why", "C", tmp_path).stdout.splitlines() == [
        "c 2.0.0 (registry https://packages.unity.com)",
        "  the project asks for 1.0.0",
        "  the project -> a 1.0.0 -> b 1.0.0 asks for 2.0.0",
        "  note: the highest request wins",
    ]
    (package,) = registry_json("why", "b", cwd=tmp_path)["packages"]
    assert [[step["name"] for step in chain] for chain in package["chains"]] == [["a", "b"]]


def test_why_in_a_python_lock(tmp_path):
    python_lock(tmp_path / "registry.lock", v1_1="1.0", v1_2="2.0")
    answers = [(e.environment, e.version, e.chains[0][0].name) for e in why("NumPy", tmp_path)]
    assert answers == [("onnx 1.1", "1.0", "onnxruntime"), ("onnx 1.2", "2.0", "onnxruntime")]
    assert why("ml_dtypes", tmp_path)[0].note == '1.0 where os_name == "nt"'
    with pytest.raises(InputError, match="numby is not in") as caught:
        why("numby", tmp_path)
    assert caught.value.hint == "Did you mean numpy?"


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        (entry("1.0.0"), entry("1.0.0"), []),
        (entry("1.9.0"), entry("1.10.0"), ["upgraded"]),
        (entry("1.0.0-pre.2"), entry("1.0.0-pre.1"), ["downgraded"]),
        (entry("1.0.0"), entry("2.0.0-exp.1", url="https://a.example"), ["prerelease", "registry"]),
        (entry("1.0.0"), entry("1.0.0", url="https://a.internal"), ["internal-registry"]),
        (entry("1.0.0"), entry(GIT, 0, "git", hash="a" * 40), ["source"]),
        (entry(GIT, 0, "git", hash="a" * 40), entry(GIT, 0, "git", hash="b" * 40), ["commit"]),
        (entry("file:a", 0, "local"), entry("file:b", 0, "local"), ["relocated"]),
        (entry("1.0.0"), entry("1.0.0", needs={"b": "1.0.0"}), ["dependencies"]),
        (entry("1.0.0"), entry("1.0.0", 1), ["depth"]),
    ],
)
def test_each_kind_of_change(tmp_path, old, new, kinds):
    groups = diff(unity_lock(tmp_path / "old", a=old), unity_lock(tmp_path / "new", a=new))
    assert [group.kind for group in groups] == kinds


def test_diff_groups_a_move_of_registry_and_hides_its_password(tmp_path):
    url = "https://ci:sesame@upm.corp.example"
    old = unity_lock(tmp_path / "old", a=entry("1.0.0"), b=entry("1.0.0"), c=entry("1.0.0"))
    new = unity_lock(tmp_path / "new", a=entry("2.0.0-preview", url=url), b=entry("1.0.0", url=url))
    assert registry("diff", old, new).stdout.splitlines() == [
        "1 package moved to a preview",
        "  a: 1.0.0 -> 2.0.0-preview",
        "",
        "2 packages moved to an internal registry",
        "  https://packages.unity.com -> https://upm.corp.example",
        "    a",
        "    b",
        "",
        "1 package removed",
        "  c: 1.0.0",
    ]
    assert registry_json("diff", old, old)["groups"] == []


def test_diff_of_python_locks(tmp_path):
    old = python_lock(tmp_path / "old", v1_1="1.0", v1_2="1.9", v1_3="3.0")
    new = python_lock(tmp_path / "new", v1_2="1.10", v1_3="3.0 f", v1_4="1.10")
    assert moves(old, new) == [
        ("hashes", "numpy", *(f"3.0-py3-none-any sha256:{digit * 64}" for digit in "0f")),
        ("upgraded", "numpy", "1.9", "1.10"),
        ("added", "onnxruntime", None, "1.4"),
        ("removed", "onnxruntime", "1.1", None),
    ]


def test_what_cannot_be_compared(tmp_path):
    unity = unity_lock(tmp_path / "unity")
    with pytest.raises(InputError, match=r"is a unity lock and .* is a python lock"):
        diff(unity, python_lock(tmp_path / "python"))
    with pytest.raises(InputError, match="not a Unity lock"):
        diff(unity, write(tmp_path / "other", {"name": "x"}))
    with pytest.raises(InputError, match="other: not a "):
        diff(unity, write(tmp_path / "other", "Dear reader"))
    with pytest.raises(ConflictError, match="other:2: an unresolved merge"):
        diff(unity, write(tmp_path / "other", "{\n<<<<<<< HEAD\n"))


def test_why_takes_the_end_of_a_name_and_suggests_only_what_is_close(tmp_path):
    names = "com.unity.burst", "com.unity.core", "com.acme.core"
    project = Project(tmp_path).ask(dict.fromkeys([*names, "com.acme.new"], "1.0.0"))
    project.locked(dict.fromkeys(names, entry("1.0.0")))
    assert why("Burst", tmp_path)[0].name == "com.unity.burst"
    for name, hint in {
        "core": "Did you mean com.acme.core or com.unity.core?",
        "com.unity.brust": "Did you mean com.unity.burst?",
        "com.unity.sentis": None,
        "com.acme.new": "The manifest asks for it: run `registry resolve`.",
    }.items():
        with pytest.raises(InputError) as caught:
            why(name, tmp_path)
        assert caught.value.hint == hint
