"""The worker half of an outside plugin, in real workers."""

import re
from pathlib import Path

import numpy as np
import pytest

import registry
from registry.errors import RunError, UnavailableError
from registry.runtime import Model, Session
from registry.worker.adapters import create_backend

ADAPTER = """
from registry.runtime import Backend

class Mine(Backend):
    def load(self, model):
        import toy_runtime

        print("loading")
        return toy_runtime.load(model.path)

    def run(self, loaded, inputs):
        return dict(zip([x.name for x in loaded.get_outputs()], loaded.run(None, inputs)))
"""
HOST = """
from registry.hooks import BackendPlugin, ExpectedFailure, hookimpl

@hookimpl
def registry_backends():
    return [BackendPlugin(name="mine", distribution="toy-runtime", adapter="mine:Mine")]
"""
KNOWN = """
@hookimpl
def registry_expected_failures():
    return [ExpectedFailure(backend="mine>=1.1", case="signs/A*", reason="Known")]
"""


def check(target="mine", cases="signs/abs"):
    return registry.check_backend([target], suites=[cases])


@pytest.mark.parametrize(
    ("old", "new", "options", "advice"),
    [
        ("Mine", "Other", {}, "that module has no Mine"),
        ("(Backend)", "", {}, "must be a subclass of registry.runtime.Backend"),
        ("def run", "def infer", {}, "mine:Mine must define run"),
        ("", "", {"threads": 1}, r"must take the plugin's options \(threads\) as keywords"),
    ],
)
def test_a_malformed_adapter_is_explained(install, old, new, options, advice):
    install({"mine.py": ADAPTER.replace(old, new)})
    with pytest.raises(UnavailableError, match=advice):
        create_backend("mine:Mine", options)


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        ("[1]", "a dict of outputs by name, not a list"),
        ("{0: 1}", "a dict of outputs by name, not by int"),
        ("{'y': self}", "returned a Mine, which numpy cannot read"),
    ],
)
def test_a_wrong_kind_of_answer_is_explained(install, value, advice):
    methods = f"    def load(self, model): ...\n    def run(self, _, inputs): return {value}\n"
    install({"mine.py": ADAPTER.partition("    def")[0] + methods})
    with pytest.raises(RunError, match=advice):
        Session(create_backend("mine:Mine", {}), Model(Path())).run({"x": np.ones(1)})


@pytest.mark.parametrize(
    ("listed", "on_the_fixed_release"),
    [
        ('"mine>=1.1"', None),
        ('"mine>=1.1", confirmed="1.1"', None),
        ('"mine>=1.1", confirmed="1.2"', "Known"),
        ('"mine>=1.1,<=1.2"', "Known"),
    ],
)
def test_a_plugins_expected_failures_are_strict_only_where_they_were_confirmed(
    toy, install, listed, on_the_fixed_release
):
    known = KNOWN.replace('"mine>=1.1"', listed)
    toy.release("1.0"), toy.release("1.1"), toy.release("1.2")
    fault = ADAPTER.replace("inputs)))", "{'x': inputs['x'] + (version('toy-runtime') < '1.2')})))")
    install({"mine.py": "from importlib.metadata import version" + HOST + known + fault})
    found = [(x.verdict, x.expected, x.reason) for x in check("mine>=1")]
    assert found == [
        ("mismatch", False, None),
        ("mismatch", True, "Known"),
        ("pass", False, on_the_fixed_release),
    ]


def test_a_missing_dependency_is_explained_and_the_advice_works(toy, install):
    toy.release("1.0"), toy.index.add("helper", "1.0", files={"helper.py": ""})
    toy.manifest('[backends.mine]\nversions = ">=1"\n')
    host = HOST.replace("mine:Mine", "mine_too.adapter:Mine")
    install(
        {"mine_too/__init__.py": host, "mine_too/adapter.py": "import helper" + ADAPTER}, "mine_too"
    )
    registry.resolve()
    (result,) = check()
    assert result.verdict == "unavailable"
    assert re.search(r"'helper' \(.*adapter.py:1\).*`requires`.*resolve --upgrade", result.message)

    install(
        {"mine_too/__init__.py": host.replace("adapter=", "requires=['helper'], adapter=")},
        "mine_too",
    )
    registry.resolve(upgrade=True)
    assert [x.verdict for x in check()] == ["pass"]


def test_the_adapter_may_lie_in_a_namespace_below_a_package_that_imports_the_backend(
    toy, install, tmp_path, monkeypatch
):
    toy.release("1.0")
    files = {
        "mine_space/a/__init__.py": HOST.replace("mine:Mine", "mine_space.a.b.adapter:Mine"),
        "mine_space/a/b/__init__.py": "import toy_runtime",
        "mine_space/a/b/adapter.py": ADAPTER,
    }
    install(files, "mine_space.a")
    (tmp_path / "other" / "mine_space" / "c").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "other")
    assert [x.verdict for x in check("mine==1.0")] == ["pass"]
