"""A project's served page and its saved one, as a teammate uses them in Chromium."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import registry
from registry import ModelCheck, Settings
from registry.checks.report import report_matrix
from registry.checks.required import required_checks
from registry.project.project import find_project
from registry.reports.html import html_report
from registry.results import history
from registry.results.store import Store
from tests.helpers.browser import copy, labels, row_names, texts
from tests.helpers.results import result, save
from tests.helpers.server import install, server_thread

pytestmark = pytest.mark.servers
MISMATCH = {"model.onnx": "mismatch"}


def saved_page(tabs):
    return tabs.save_and_visit(html_report(report_matrix((), store=False, settings=Settings())))


def both_pages(team, tabs):
    return [tabs.visit(f"{team.serve().url}/"), saved_page(tabs)]


def wait_for_headline(page, text):
    page.wait_for_selector(f".answer h2:has-text('{text}')")


def through_the_shell(arguments):
    """Return the words that this system's shell makes of a command's arguments."""
    program = f'"{sys.executable}" -c "import json, sys; print(json.dumps(sys.argv[1:]))"'
    return json.loads(subprocess.check_output(f"{program} {arguments}", shell=True))


def test_the_page_leads_with_a_line_that_installs_the_pin(team, tabs, tmp_path):
    team.toy.helper("1.0", "2.0")
    names = {f"1.{minor}": team.publish(f"1.{minor}", requires=["helper"]) for minor in range(6)}
    bounded = {"bounds": ["helper<2"], "newest": {"helper": "2.0"}}
    team.record(names["1.0"], today=bounded | {"pythons": ">=3.10,<3.14"})
    team.record(names["1.1"], verdicts=MISMATCH)
    team.record(names["1.3"], today=bounded | {"pythons": ">=3.11"})
    team.record(names["1.4"], verdicts=MISMATCH)
    pin = team.serve().get("/constraints.txt").text.replace('"', "'")
    assert "python_version" in pin

    for page in both_pages(team, tabs):
        assert texts(page, ".answer h2") == ["Newest safe release toy-runtime 1.3"]
        assert texts(page, ".lanes th") == ["toy-runtime linux-x86_64"]
        assert page.locator("#matrix").bounding_box()["y"] < 400
        arguments = copy(page, "#copy-pip-1").removeprefix("pip install ")
        assert copy(page, "#copy-uv-1") == f"uv pip install {arguments}"
        words = through_the_shell(arguments)
        assert words == [line.partition("  #")[0] for line in pin.splitlines()]
    for tool in ("pip", "uv"):
        installed, _ = install(tool, team.index.url, tmp_path, *words)
        assert installed == ["helper-1.0", "toy_runtime-1.3"]


def test_the_set_up_is_folded_and_tells_only_a_unity_project_of_unity(team, tabs):
    page = tabs.visit(f"{team.serve().url}/")
    assert "index-url" not in page.inner_text("main")
    page.click("#setup summary")
    assert ("index-url" in page.inner_text("main"), "Unity" in page.content()) == (True, False)
    (team.folder / "Packages").mkdir(exist_ok=True)
    (team.folder / "Packages" / "manifest.json").write_text("{}")
    assert "scopedRegistries" in team.serve().get("/").text


def test_an_open_page_goes_stale_shows_the_new_result_and_misses_its_server(team, tabs):
    old, new = team.publish("1.0"), team.publish("1.1")
    team.record(old)
    team.record(new)
    with server_thread(team.folder, token="s3cret") as server:
        page = tabs.visit(server.url.replace("://", "://token:s3cret@") + "/")
        page.fill("#search", "model")
        page.click("tr[data-row] td:last-child")
        wait_for_headline(page, "toy-runtime 1.1")

        team.toy.model(operators=["Abs"])
        wait_for_headline(page, "Not known yet")
        assert "Changed since the last check: model.onnx" in page.inner_text(".answer")
        assert page.locator(".command, .band .safe").count() == 0
        assert page.inner_text("#evidence h2") == "model.onnx on toy-runtime 1.1: stale"

        team.record(new, verdicts=MISMATCH)
        team.record(old)
        wait_for_headline(page, "toy-runtime 1.0")
        assert page.inner_text("#evidence h2") == "model.onnx on toy-runtime 1.1: mismatch"
        assert (row_names(page), labels(page, "td:focus")) == (["model.onnx"], ["mismatch"])
        assert page.is_hidden("#lost")
    page.wait_for_selector("#lost:has-text('has not answered')")
    team.serve(token="s3cret", port=server.base_url.port)
    page.wait_for_selector("#lost", state="hidden")


def test_experiments_are_shown_apart_and_decide_nothing(team, tabs):
    toy = team.toy
    toy.release("1.0")
    toy.release("1.1", "if 'Abs' in operators: skew()")
    team.manifest(f'[[models]]\npath = "{toy.model("second.onnx", ["Relu"])}"')
    newest = ModelCheck("", backends=["toy==1.1"])
    fancy = Settings(options={"mode": "fancy"})
    registry.check_model(["model.onnx"], options=newest, settings=fancy)
    assert registry.report().safe == {}
    assert texts(saved_page(tabs), ".answer h2") == [
        "Nothing has been checked as the manifest asks"
    ]

    registry.check_model(options=ModelCheck("", backends=["toy>=1"]))
    registry.check_model([toy.model("other.onnx", ["Abs"])], options=newest)
    served, saved = both_pages(team, tabs)
    for page in (served, saved):
        assert texts(page, ".answer h2") == ["Newest safe release toy-runtime 1.1"]
        assert "It fails in an experiment below: other.onnx" in page.inner_text(".answer")
        assert "has not been run beside the packages" in page.inner_text(".answer")
        assert row_names(page) == ["model.onnx", "second.onnx"]
        assert labels(page, ".band td") == ["yes", "yes"]
        assert row_names(page, "experiments") == ["model.onnx", "other.onnx"]
        assert "mode=fancy" in page.inner_text("#experiments .lanes")
        assert page.locator("figure .limit").count() == page.locator("figure").count() == 4
    for part in ("#matrix", "#experiments", "#pip-1"):
        assert served.inner_text(part) == saved.inner_text(part)
    assert "does not offer it until" in served.inner_text(".answer")


def test_a_command_from_a_subfolder_runs_at_the_root(team, tabs, monkeypatch, tmp_path):
    toy = team.toy
    toy.manifest('[backends.reference]\n[[models]]\npath = "model.onnx"\n')
    (toy.folder / "my work").mkdir()
    toy.model("my work/local.onnx", ["Abs"])
    toy.model("../outside.onnx", ["Relu"])
    toy.arrays("my work/x.npz", x=np.ones((1, 3), "f4"))
    monkeypatch.chdir("my work")
    registry.check_model()
    registry.check_model([ModelCheck("local.onnx", inputs=["x.npz"]), tmp_path / "outside.onnx"])
    monkeypatch.chdir(toy.folder)

    for page in both_pages(team, tabs):
        assert tmp_path.name not in page.content()
        commands = []
        for cell in page.locator("td[data-cell]").all():
            cell.click()
            commands.append(page.inner_text("#evidence dd:last-child"))
        assert [command.partition(" --backend")[0] for command in commands] == [
            "registry check-model model.onnx",
            "registry check-model ../outside.onnx",
            'registry check-model "my work/local.onnx" --inputs "my work/x.npz"',
        ]
    words = through_the_shell(copy(page, "#copy"))
    assert toy.run(*words[1:]).returncode == 0


def test_no_results_and_no_safe_release_are_told_apart(team, tabs):
    for page in both_pages(team, tabs):
        assert texts(page, ".answer h2") == ["Nothing has been checked yet"]
        assert "failure" not in page.inner_text("main")
    team.record(team.publish("1.0"), verdicts=MISMATCH)
    for page in both_pages(team, tabs):
        assert texts(page, ".answer h2") == ["No safe release toy-runtime"]


def test_an_index_outage_leaves_the_answer_standing(team, tabs):
    team.record(team.publish("1.0"))
    team.record(team.publish("1.2"))
    team.index.interruptions += [(401, {}, b"")] * 100
    served, saved = both_pages(team, tabs)
    for page in (served, saved):
        assert page.inner_text("#pip-1") == 'pip install "toy-runtime==1.2"'
        assert "The index gave no list of releases" in page.inner_text(".answer")
    assert "The index gave no answer for toy-runtime" in served.inner_text("#problems")


def test_a_missing_model_is_one_stale_row(team, tabs, tmp_path):
    team.manifest(f'[[models]]\npath = "{team.toy.model("second.onnx", ["Abs"])}"')
    team.record(team.publish("1.0"))
    server = team.serve()
    (team.folder / "second.onnx").rename(tmp_path / "moved")
    served = tabs.visit(f"{server.url}/")
    for page in (served, saved_page(tabs)):
        assert "second.onnx: cannot be read" in page.inner_text("#problems")
        assert labels(page, "td[data-cell]") == ["pass", "stale", "pass"]
        assert texts(page, ".answer h2") == ["Not known yet toy-runtime"]
        assert tmp_path.name not in page.content()
    (tmp_path / "moved").rename(team.folder / "second.onnx")
    wait_for_headline(served, "toy-runtime 1.0")
    assert served.is_hidden("#problems")


def test_fifty_models_by_seventy_releases_on_two_backends_and_an_imported_platform(team, tabs):
    toy = team.toy
    manifest = "[backends.toy]\n[backends.reference]\n"
    for number in range(50):
        model = toy.model(f"policy-{number:02}.onnx", shape=("batch", number + 1))
        manifest += f'[[models]]\npath = "{model}"\n'
    toy.manifest(manifest)
    required = required_checks(find_project(toy.folder))

    def passes(backend, version, **fields):
        fields |= {"backend": backend, "detail": {"error": 1e-7, "limit": 1e-5}}
        return [
            result(version, subject, fingerprint=min(fingerprints), **fields)
            for subject, fingerprints in required[backend].items()
        ]

    here, windows = passes("reference", "1.20.0"), []
    for minor in range(70):
        team.publish(f"1.{minor}.0")
        here += passes("toy", f"1.{minor}.0", options={"mode": "plain"})
    for minor in (67, 68, 69):
        windows += passes("toy", f"1.{minor}.0", options={"mode": "plain"}, platform="win32-amd64")
    windows[-1] = replace(windows[-1], verdict="crash")
    history.record(Store(), toy.folder, here)
    registry.report([save(toy.folder / "windows.json", windows)], store=True)

    for page in both_pages(team, tabs):
        assert texts(page, ".answer h2 b") == ["onnx 1.20.0", "toy-runtime 1.68.0"]
        assert page.locator("td[data-cell]").count() == 51 * (70 + 3 + 1)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.fill("#search", "win32 1.69")
        page.select_option("#show", "failures")
        assert row_names(page) == ["policy-49.onnx"]
        assert page.locator("figure:visible").count() == 1
        page.click("td.failed")
        assert page.inner_text("#evidence h2") == "policy-49.onnx on toy-runtime 1.69.0: crash"
        page.close()
