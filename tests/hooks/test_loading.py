"""The mistakes that plugin authors make in the host half, and what they are told."""

import dataclasses

import pytest

from registry import hooks
from registry.errors import InputError
from registry.hooks.loading import installed
from registry.hooks.vetting import vet

HEAD = "from registry.hooks import *\n"
PARTIAL = "import functools\nf = functools.partial(list)\n"
BACKEND = "BackendPlugin(name='mine', distribution='mine-rt', adapter='mine.adapter:Mine')"


def hook(name, value, mark="@hookimpl"):
    return f"{mark}\ndef registry_{name}():\n    return {value}\n"


def package(*parts):
    return {"mine/__init__.py": HEAD + "".join(parts), "mine/adapter.py": "import mine_rt"}


def backend(**fields):
    given = {"name": "'mine'", "distribution": "'mine-rt'", "adapter": "'mine.adapter:Mine'"}
    arguments = ", ".join(f"{name}={value}" for name, value in (given | fields).items())
    return hook("backends", f"[BackendPlugin({arguments})]")


def expected(target, case="tensors", more=""):
    failure = f"ExpectedFailure(backend={target!r}, case={case!r}, reason='Known', {more})"
    return backend() + hook("expected_failures", f"[{failure}]")


MISTAKES = [
    (hook("backend", "[]"), "there is no hook registry_backend; the hooks are registry_backends"),
    (hook("ecosystems", "[]"), "there is no hook registry_ecosystems"),
    (hook("backends", f"[{BACKEND}]", mark=""), "marked with @hookimpl"),
    (hook("backends", BACKEND), "must return a list of BackendPlugin or StaticBackend, not one"),
    (hook("backends", "None"), "not None"),
    (hook("suites", f"[{BACKEND}]"), "a list of Suite, not of BackendPlugin"),
    (hook("backends", f"[{BACKEND}] * 2"), "there is already a backend called 'mine'"),
    (hook("suites", "[Suite(name='writers', cases=list)]"), "already a suite called 'writers'"),
    (hook("suites", "[Suite(name='edges', cases=[])]"), "cases must be a function, not list"),
    (PARTIAL + hook("suites", "[Suite(name='a', cases=f, cached=True)]"), "not a partial"),
    (PARTIAL + backend(prepare="f"), "prepare must be a function or a lambda"),
    ("import mine_rt", "__init__.py:2). This module loads with every command"),
    ("\n1 / 0", "__init__.py:3)"),
    ("def (", "__init__.py, line 2"),
    (backend(name="'onnx'"), "there is already a backend called 'onnx'"),
    (backend(name="'Mine'"), "lower-case"),
    (backend(name="'é'"), "lower-case"),
    (backend(distribution="'mine-rt>=2'"), "a package's name alone"),
    (backend(adapter="'mine.adapter.Mine'"), "must be written 'module:Class'"),
    (backend(adapter="object"), "must be written 'module:Class'"),
    (backend(adapter="'mine.adaptor:Mine'"), "module mine.adaptor is not installed"),
    (backend(adapter="'mine.adapter.sub:Mine'"), "module mine.adapter.sub is not installed"),
    (backend(options="{'threads': 1}"), "Option(default=1)"),
    (backend(options="{'x': Option(default=0.5)}"), "a str, int or bool"),
    (backend(options="{'x': Option(default='a', choices=['b'])}"), "not among its choices"),
    (backend(options="{'a-b': Option(default=1)}"), "must be a Python name"),
    (backend(formats="'.onnx'"), "a list of lower-case endings"),
    (backend(formats="['onnx']"), "a list of lower-case endings"),
    (backend(environment="{'THREADS': 1}"), "as text"),
    (backend(requires="'scipy'"), "requires must be a list"),
    (backend(requires="['scipy=1']"), "'scipy=1' is not a requirement"),
    (backend(bounds="{'<2': 'numpy<2'}"), "{'<2': ['numpy<2']}"),
    (backend(bounds="{'*': ['scipy']}"), "'*' in bounds is not a version specifier"),
    (backend(script="'def run(): ...'"), "script must be a function, not str"),
    (backend(colour="1"), "unexpected keyword argument 'colour'"),
    (expected("mine=2"), "'mine=2' is not a target"),
    (expected("mine", more="confirmed=2"), "confirmed must be a version"),
    (expected("mine>=2 ||"), "is not a target"),
    (expected("mine===x;y"), "is not a target"),
    (expected("onnx"), "adds neither the backend onnx nor that suite"),
    (expected("mine", more="options={'device': 'cpu'}"), "mine has no option 'device'"),
]


@pytest.mark.parametrize(("source", "advice"), MISTAKES, ids=[advice for _, advice in MISTAKES])
def test_a_mistake_is_explained_and_nothing_of_the_plugin_loads(install, source, advice):
    plugins = install(package(source))
    assert advice in plugins.failures["mine (mine)"]
    assert "mine" not in plugins.backends
    assert plugins.backend("onnx").distribution == "onnxruntime"
    assert {x.backend[:8] for x in plugins.expected_failures} == {"openvino"}


@pytest.mark.parametrize(
    ("where", "advice"),
    [
        ({"entry": "mien"}, "No module named 'mien'. Check the entry point"),
        ({"entry": "mine:registry_backends"}, "The entry point must name a module"),
        ({"group": "registry.plugin"}, "mine is in 'registry.plugin', not in 'registry.plugins'"),
        ({"group": "registry_plugins"}, "mine is in 'registry_plugins'"),
    ],
)
def test_a_wrong_entry_point_is_explained(install, where, advice):
    plugins = install(package(backend()), **where)
    with pytest.raises(InputError, match="there is no backend called 'mine'") as caught:
        plugins.backend("mine")
    assert "mine" in caught.value.hint
    assert advice in " ".join([caught.value.hint, *plugins.failures.values()])


def test_a_plugin_may_print_yield_and_implement_a_later_hook(install, capsys):
    source = f"print('hello')\n@hookimpl\ndef registry_backends():\n    yield {BACKEND}\n"
    plugins = install(package(source, hook("later", "[]", "@hookimpl(optionalhook=True)")))
    assert (plugins.failures, plugins.backend("mine-rt").name) == ({}, "mine")
    assert tuple(capsys.readouterr()) == ("", "hello\n")


def test_an_adapter_is_found_below_a_namespace_or_a_package_that_imports_the_backend(install):
    files = {"mine/a/b/__init__.py": "import mine_rt", "mine/a/b/c.py": ""}
    assert install(package(backend(adapter="'mine.a.b.c:Mine'")) | files).failures == {}


def test_a_distribution_still_means_the_bundled_backend(install):
    plugins = install(package(backend(distribution="'onnxruntime'")))
    assert (plugins.failures, plugins.backend("onnxruntime").name) == ({}, "onnx")


def test_a_suite_may_ship_the_failures_of_any_backend(install):
    suite = hook("suites", "[Suite(name='edges', cases=list)]")
    plugins = install(package(suite, expected("onnx<1.20 || ==1.21.*", "edges/a*")))
    assert (plugins.failures, plugins.expected_failures[-1].case) == ({}, "edges/a*")


def test_the_bundled_plugins_meet_the_same_rules():
    plugins = installed()
    assert (plugins.failures, set(plugins.ecosystems)) == ({}, {"python", "unity"})
    backends = [*plugins.backends.values(), *plugins.static_backends.values()]
    vet(backends, list(plugins.suites.values()), plugins.expected_failures)


def test_every_class_takes_only_keywords_so_that_it_can_grow():
    classes = [getattr(hooks, name) for name in hooks.__all__ if name != "hookimpl"]
    assert [x.name for each in classes for x in dataclasses.fields(each) if not x.kw_only] == []


def test_a_number_may_be_negative_only_if_its_default_is():
    options = {"device": hooks.Option(default=-1), "threads": hooks.Option(default=1, help="Cores")}
    plugin = hooks.BackendPlugin(name="a", distribution="a", adapter="a:A", options=options)
    assert plugin.configure({"device": " -1"}) == {"device": -1, "threads": 1}
    with pytest.raises(InputError, match="whole number"):
        plugin.configure({"threads": "-1"})
    with pytest.raises(InputError) as caught:
        plugin.configure({"thread": "1"})
    assert caught.value.hint == "Its options are: device, threads (Cores)."


@pytest.mark.parametrize(
    ("fields", "advice"),
    [({"models": {"model": object()}}, "SerializeToString"), ({"driver": "a.b"}, "module:func")],
)
def test_a_malformed_case_is_refused(fields, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        hooks.Case(**{"name": "a", "models": {}, "expected": {}} | fields)
