"""What the page tells a teammate to install, and the commands that it gives."""

from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from registry.checks.answers import find_answers
from registry.checks.portable import PathHider, rerun_from_root
from registry.project.project import Project
from registry.results.merging import merge
from registry.support.wording import quote_for_any_shell
from tests.helpers.results import result

ROOT = Path("/srv/team/project").absolute()


def tried(version, bounds=(), python="3.11.7", **fields):
    today = {"bounds": list(bounds), "shared": [], "newest": {}, "pythons": ">=3.10"}
    return result(
        version, backend="onnx", python=python, wheels=(python,), detail={"today": today}, **fields
    )


def answer_to(*results, listed=()):
    known = list(map(Version, listed))
    (answer,) = find_answers(merge(results), results, Project(ROOT), lambda backend: known)
    return answer


def test_the_line_admits_no_release_that_failed_or_never_ran():
    results = tried("1.20.0"), tried("1.21.0", verdict="crash"), tried("1.22.0")
    answer = answer_to(*results, listed=["1.20.1", "1.23.0"])
    assert answer.requirements == ["onnxruntime>=1.20.0,<=1.22.0,!=1.20.1,!=1.21.*"]
    assert (answer.newest, answer.others) == ("1.22.0", ["1.20.0"])


def test_a_bound_that_one_python_needs_is_kept():
    results = tried("1.20.0", ["sympy<2"]), tried("1.20.0", python="3.12.1", checked="2999")
    assert answer_to(*results).requirements == ["onnxruntime==1.20.0", "sympy<2"]


def test_a_release_without_a_trial_is_named_only_if_there_is_no_other():
    old = result("1.17.3", backend="onnx")
    assert answer_to(old).requirements == ["onnxruntime==1.17.3", "numpy<2"]
    answer = answer_to(tried("1.16.0"), old)
    assert (answer.newest, answer.requirements) == ("1.16.0", ["onnxruntime==1.16.0"])
    assert answer.notes[0].startswith("1.17.3 passed too")


def test_the_answer_says_what_it_does_not_cover():
    linux = [tried(version, options={"optimization": "basic"}) for version in ("1.20.0", "1.21.0")]
    answer = answer_to(*linux, replace(linux[0], platform="win32-amd64"))
    assert answer.notes == [
        "It was checked with `optimization=basic`.",
        "1.21.0 passed on linux-x86_64, but was not checked on every platform.",
    ]
    answer = answer_to(tried("1.0"), tried("1.0", subject="b.onnx"), tried("1.0", platform="mac"))
    assert answer.notes == ["Never run on mac: b.onnx."]


@pytest.mark.parametrize("word", ["$(x)", "`x`", "%PATH%", 'a"b', "a!b", "a\\", "a&b", "a\nb", ""])
def test_what_some_shell_would_act_on_is_not_quoted(word):
    assert quote_for_any_shell(word) is None


@pytest.mark.parametrize(
    ("typed", "fields", "expected"),
    [
        (
            "check-backend --suite s/a onnx --python ../env/python -c 'a b.txt'",
            {"detail": {"folder": "sub"}},
            'check-backend --suite s/a onnx --python env/python -c "sub/a b.txt"',
        ),
        (
            'bench "C:\\ci\\a b.onnx" --inputs C:\\ci\\x.npz --backend onnx',
            {"platform": "win32", "detail": {"request": {"path": "m.onnx", "inputs": ["x.npz"]}}},
            "bench m.onnx --inputs x.npz --backend onnx",
        ),
        (
            "check-model ../-m.onnx --python python3",
            {"detail": {"folder": "sub", "request": 7}},
            "check-model ./-m.onnx --python python3",
        ),
    ],
)
def test_a_command_is_made_to_start_at_the_root(typed, fields, expected):
    rewritten = rerun_from_root(result(rerun=f"registry {typed}", **fields), ROOT)
    assert (rewritten.rerun, "folder" in rewritten.detail) == (f"registry {expected}", False)


def test_this_machines_folders_are_taken_out_of_messages(home):
    message = f"{ROOT / 'm.onnx'} failed in {home.as_posix()}/lib at node /encoder/Add"
    hidden = PathHider(ROOT).result(result(message=message, detail={"notes": [message]}))
    assert hidden.message == "m.onnx failed in $REGISTRY_HOME/lib at node /encoder/Add"
    assert hidden.detail == {"notes": [hidden.message]}
