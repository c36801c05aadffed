"""``--pin``: whatever pip or uv can install from the pin has passed, and works as installed."""

import json

import pytest

import registry
from registry import ModelCheck, Settings
from tests.helpers.index import serving
from tests.helpers.server import install, server_thread
from tests.helpers.toy import verdicts

WRONG_NEG = "if operators == ('Neg',) or operators == ['Neg']: skew(0.01)"
WITHOUT_1_2 = ["toy-runtime>=1.1,<=1.3,!=1.2.*"]


@pytest.fixture
def three(toy):
    """Release 1.2 is a little wrong for neg.onnx, unless its mode is fancy."""
    toy.release("1.1"), toy.release("1.3")
    toy.release("1.2", f"if mode == 'plain':\n    {WRONG_NEG}")
    toy.model("neg.onnx"), toy.model("abs.onnx", ["Abs"])
    return toy


def pin(model, target="toy>=1", settings=None, **options):
    check = ModelCheck(model, backends=[target], **options)
    return registry.check_model([check], pin=True, settings=settings)


def test_pinning_keeps_the_users_lines_and_replaces_its_own(toy):
    toy.release("1.1"), toy.release("1.2")
    constraints = toy.folder / "constraints.txt"
    constraints.write_bytes(b"\xef\xbb\xbf# ours\r\nrequests<3")
    for target in ("toy==1.1", "toy==1.2"):
        pin(toy.model(), target)
    assert constraints.read_bytes() == (
        b"# ours\r\nrequests<3\r\ntoy-runtime==1.2  # pinned by registry: toy\r\n"
        b'# pinned by registry: toy, for {"path": "model.onnx"}\r\n'
    )


def test_a_second_models_pin_holds_for_the_first_on_any_machine(three, tmp_path, monkeypatch):
    pin("neg.onnx")
    monkeypatch.setenv("REGISTRY_HOME", str(tmp_path / "a teammate's"))
    pin("abs.onnx")
    assert three.pin() == WITHOUT_1_2

    three.release("1.4"), three.release("1.5", WRONG_NEG)
    three.manifest('[backends.toy]\n[[models]]\npath = "abs.onnx"')
    registry.check_model(pin=True)
    assert three.pin() == ["toy-runtime>=1.1,<=1.4,!=1.2.*"]

    constraints = three.folder / "constraints.txt"
    constraints.write_text(constraints.read_text().splitlines()[0])
    registry.check_model(pin=True)
    assert three.pin() == ["toy-runtime>=1.1,<=1.5"]


@pytest.mark.parametrize("earlier", ["a model that is gone", "0.1.0"])
def test_a_pin_whose_models_cannot_be_checked_only_narrows(three, earlier):
    if earlier == "0.1.0":
        (three.folder / "constraints.txt").write_text(
            f"{WITHOUT_1_2[0]}  # pinned by registry: toy"
        )
    else:
        pin("neg.onnx")
        (three.folder / "neg.onnx").unlink()
    three.release("1.4")
    for _ in range(2):
        assert (pin("abs.onnx").exit_code, three.pin()) == (0, WITHOUT_1_2)
    report = pin("abs.onnx", "toy==1.2")
    assert (report.exit_code, report.pinned, three.pin()) == (1, None, WITHOUT_1_2)


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("flag", ["--atol=0.5", "--option=mode=fancy"])
def test_other_options_widen_the_pin_only_from_the_manifest(three, listed, flag):
    if listed:
        three.manifest('[backends.toy]\n[[models]]\npath = "neg.onnx"')
    command = "check-model", "neg.onnx", "--backend=toy>=1"
    assert three.run(*command, flag).returncode == 0
    assert "the pin must also hold" in three.run(*command, flag, "--pin").stderr
    assert three.pin() == WITHOUT_1_2

    options, tolerance = ("", "atol = 0.5") if "atol" in flag else ('options.mode = "fancy"', "")
    three.manifest(f'[backends.toy]\n{options}\n[[models]]\npath = "neg.onnx"\n{tolerance}')
    registry.check_model(pin=True)
    assert three.pin() == ["toy-runtime>=1.1,<=1.3"]


def test_what_an_index_hides_is_not_admitted(toy, monkeypatch):
    names = [toy.release(version) for version in ("1.1.0", "1.3.1")]
    toy.release("1.1.1", "skew()"), toy.release("1.2.0"), toy.release("1.3.0")
    toy.release("1.1.2.dev1")
    registry.check_model([ModelCheck(toy.model(), backends=["toy==1.1.1"])])
    shown = {x: file for x, file in toy.index.files.items() if x in names or "toy" not in x}
    with serving(files=shown) as hiding:
        monkeypatch.setenv("UV_DEFAULT_INDEX", hiding.url)
        pin("model.onnx")
    expected = ["toy-runtime>=1.1.0,<=1.3.1,!=1.1.1,!=1.2.*,!=1.3.0"]
    assert toy.pin() == expected
    monkeypatch.setenv("UV_DEFAULT_INDEX", toy.index.url)
    pin("model.onnx", "toy==1.1.0||==1.3.1")
    assert toy.pin() == expected


def test_behind_its_own_verified_index_a_project_still_sees_every_release(three, monkeypatch):
    three.release("1.2.1", "if 'Neg' in operators: skew()")
    three.manifest('[backends.toy]\npick = "minor"\n[[models]]\npath = "neg.onnx"')
    registry.resolve()
    registry.check(pin=True)
    lock, upstream = three.lock.read_text(), {"*": three.index.url}
    with server_thread(three.folder, mirrors=upstream) as server:
        assert server.versions() == ["1.1", "1.3"]
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"{server.url}/verified/simple/")
        registry.resolve(upgrade=True)
        assert (three.lock.read_text(), registry.check(pin=True).exit_code) == (lock, 1)
        assert three.pin() == WITHOUT_1_2
        (three.folder / "r.txt").write_text("toy-runtime>=1.2.1")
        assert verdicts(three.json("check-model", "-c", "r.txt", code=1))["1.2.1"] == "mismatch"


def test_a_failure_on_another_platform_keeps_a_release_out(three):
    document = three.json("check-model", "abs.onnx", "--backend=toy==1.2")
    document["results"][0] |= {"platform": "win32-amd64", "verdict": "crash"}
    (three.folder / "windows.json").write_text(json.dumps(document))
    registry.report(["windows.json"], store=True)
    pin("abs.onnx")
    assert three.pin() == WITHOUT_1_2


def test_a_bound_is_found_by_trying_todays_packages(toy, tmp_path):
    toy.helper("1.0", uploaded="2019-01-01")
    toy.helper("1.5", "1.9", "2.0.0", "2.1", "3.0")
    toy.index.add("bystander", "1.0", uploaded="2019-01-01")
    toy.index.add("bystander", "2.0", uploaded="2024-01-01")
    code = "from helper import VERSION\nassert VERSION < '2'"
    toy.release("1.1", on_import=code, requires=["helper", "bystander"])
    command = "check-model", toy.model(), "--backend=toy==1.1"
    assert toy.run(*command).returncode == 0
    assert len(registry.cached_environments()) == 1

    said = toy.run(*command, "--pin").stderr
    assert "toy 1.1 needs helper<2 and does not declare it: beside helper 3.0" in said
    assert toy.pin() == ["toy-runtime==1.1", "helper<2"]
    for tool in ("pip", "uv"):
        names, _ = install(tool, toy.index.url, tmp_path, "toy-runtime", "-c", "constraints.txt")
        assert names == ["bystander-2.0", "helper-1.9", "toy_runtime-1.1"]
    assert toy.run(*command, "-c", "constraints.txt").returncode == 0


@pytest.mark.parametrize(
    ("condition", "expected"),
    [("True", ["toy-runtime>=1.1,<=1.2", "helper<2"]), ("VERSION >= '2'", ["toy-runtime==1.2"])],
)
def test_a_release_must_also_pass_within_an_older_ones_bound(toy, condition, expected):
    toy.helper("1.0", uploaded="2019-01-01")
    toy.helper("2.0")
    toy.release_that_needs("1.1", "VERSION < '2'")
    toy.release_that_needs("1.2", condition, uploaded="2025-01-01")
    assert (pin(toy.model()).exit_code, toy.pin()) == (0, expected)


def test_a_release_must_pass_with_the_users_own_lines(toy):
    toy.helper("1.0", "2.0", uploaded="2019-01-01")
    toy.release_that_needs("1.1", "True"), toy.release_that_needs("1.2", "VERSION >= '2'")
    (toy.folder / "constraints.txt").write_text("helper==1.0\n")
    assert (pin(toy.model()).exit_code, toy.pin()) == (3, ["helper==1.0", "toy-runtime==1.1"])


def test_the_users_own_lines_are_not_passed_over_when_one_cannot_be_read(toy):
    toy.helper("1.0", "2.0", uploaded="2019-01-01")
    toy.release_that_needs("1.1", "VERSION >= '2'")
    (toy.folder / "constraints.txt").write_text("helper==1.0\n-c http://127.0.0.1/more.txt\n")
    with pytest.raises(registry.UnavailableError, match=r"constraints\.txt:2: it includes"):
        pin(toy.model())


def test_a_new_bound_is_pinned_only_once_the_other_backends_have_run_within_it(toy):
    toy.helper("1.0", uploaded="2019-01-01")
    toy.helper("2.0")
    toy.release_that_needs("1.1", "VERSION < '2'")
    toy.release("1.1", name="toy-runtime-gpu", requires=["helper"])
    pin(toy.model(), "toy-runtime-gpu==1.1")
    command = "check-model", "model.onnx", "--backend=toy==1.1", "--pin"
    before, refused = toy.pin(), toy.run(*command)
    assert "helper<2 would hold for toy-runtime-gpu too" in refused.stdout
    assert (refused.returncode, toy.pin()) == (1, before)
    assert toy.run(*command, "--backend=toy-runtime-gpu==1.1").returncode == 0
    both = {"toy-runtime==1.1", "toy-runtime-gpu==1.1", "helper<2"}
    assert set(toy.pin()) == both
    assert (toy.run(*command).returncode, set(toy.pin())) == (0, both)


def test_a_release_that_cannot_be_tried_today_is_not_pinned(toy):
    toy.helper("1.0", uploaded="2019-01-01")
    toy.release_that_needs("1.1", "True")
    toy.helper("2.0")
    answer = toy.index.answer
    toy.index.answer = lambda path, headers: (
        (500, {}, b"") if "helper-2.0" in path else answer(path, headers)
    )
    report = pin(toy.model())
    assert (report.exit_code, report.pinned) == (3, None)
    assert "an installer would choose today" in report.results[0].message


def test_a_later_build_than_the_locks_must_pass_too(toy):
    toy.release("1.1")
    toy.manifest(f'[backends.toy]\n[[models]]\npath = "{toy.model()}"')
    registry.resolve()
    toy.release("1.1", "skew()", tag="1-py3-none-any")
    assert (registry.check_model().exit_code, registry.check_model(pin=True).exit_code) == (0, 3)


def test_a_stored_check_asks_no_index_though_it_needed_a_bound(toy):
    toy.helper("1.0", uploaded="2019-01-01")
    toy.helper("2.0")
    toy.release_that_needs("1.1", "VERSION < '2'")
    toy.manifest(f'[backends.toy]\n[[models]]\npath = "{toy.model()}"')
    registry.resolve()
    first = registry.check()
    toy.index.requests.clear()
    again = toy.json("check")
    assert toy.index.requests == []
    assert again["results"][0]["detail"]["today"] == first.results[0].detail["today"]
    assert first.results[0].detail["today"]["bounds"] == ["helper<2"]


def test_what_an_interpreter_has_is_pinned_only_if_the_indexs_release_passes(toy):
    toy.release("1.1")
    pin(toy.model())
    (built,) = registry.cached_environments()
    settings = Settings(python=str(built.path))
    assert pin("model.onnx", "toy", settings).exit_code == 0
    toy.release("1.1", "skew()")
    assert pin("model.onnx", "toy", settings).exit_code == 3
