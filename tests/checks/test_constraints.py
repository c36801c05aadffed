"""``--constraints``: the gate that passes if, and only if, all that a pin allows is safe."""

import pytest

from registry import InputError, Settings
from registry.checks.pin_file import write_constraints
from registry.checks.pin_findings import broken_bounds
from registry.packages.python.constraints import read_constraints
from registry.project.project import Project
from tests.helpers.results import result
from tests.helpers.toy import verdicts

VERSIONS = ["1.0", "1.1", "1.2", "2.0"]


def allowed(path):
    limits = read_constraints([path], {"toy-runtime"})
    return [x for x in VERSIONS if limits["toy-runtime"].admits(x)] if limits else "unlimited"


@pytest.mark.parametrize(
    ("text", "versions"),
    [
        ("toy-runtime>=1.0,<=1.2,!=1.1  # pinned by registry: toy", ["1.0", "1.2"]),
        ("\ufeff Toy_Runtime[gpu] == 1.1 \r\nnumpy<2\r\n", ["1.1"]),
        ("toy-runtime>=1.1\ntoy-runtime<2", ["1.1", "1.2"]),
        ("toy-runtime==1.1 \\\n    --hash=sha256:ab \\\n    --hash=sha256:cd\n  # via x", ["1.1"]),
        ('toy-runtime==1.0; os_name == "nt"\ntoy-runtime==2.0; os_name != "nt"', ["1.0", "2.0"]),
        ('toy-runtime<2\ntoy-runtime==1.0; os_name == "nt"', ["1.0", "1.1", "1.2"]),
        ("-c sub/pins.txt\ntoy-runtime\n-e .\n--index-url=x\n./local.whl", ["1.2"]),
        ("--requirement=r.txt\ntoy-runtime==1.0 \\", ["1.0"]),
        ('toy-runtime\ntoy-runtime==1.0; os_name == "nt"', "unlimited"),
        ('toy-runtime==1.0; sys_platform == "other"\ntoy-runtime-gpu==1.1', "unlimited"),
        ("toy-runtime==1.1\t--hash=sha256:ab", ["1.1"]),
        ("toy-runtime==${TOY_VERSION}", ["1.2"]),
        ("toy-run\\\ntime==1.\\\n2", ["1.2"]),
        ("./dist/toy_runtime-1.1-py3-none-any.whl", ["1.1"]),
        ("toy-runtime @ http://127.0.0.1/toy_runtime-2.0-py3-none-any.whl#sha256=ab", ["2.0"]),
        ("toy-runtime-gpu==1.0\n# toy-runtime==1.0", "unlimited"),
    ],
)
def test_it_reads_what_pip_would_allow(tmp_path, monkeypatch, text, versions):
    monkeypatch.setenv("TOY_VERSION", "1.2")
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "pins.txt").write_text("toy-runtime==1.2\n-r ../r.txt")
    (tmp_path / "r.txt").write_bytes(text.encode())
    assert allowed(tmp_path / "r.txt") == versions


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("toy-runtime=1.0", "r.txt:2: not a requirement"),
        ("toy-runtime==1; " + "(" * 900, "r.txt:2: not a requirement"),
        ("-r missing.txt", "missing.txt: cannot be read"),
    ],
)
def test_a_line_that_hides_the_release_is_an_error(tmp_path, line, cause):
    (tmp_path / "r.txt").write_text(f"numpy\n{line}")
    with pytest.raises(InputError, match=cause):
        allowed(tmp_path / "r.txt")


def test_the_gate_follows_the_pin_and_not_the_lock(toy):
    for version, fault in {"1.0.0": "", "1.1.0": "skew()", "1.2.0": ""}.items():
        toy.release(version, fault)
    toy.manifest(f'[backends.toy]\npick = "minor"\n[[models]]\npath = "{toy.model()}"')
    toy.run("resolve")
    assert toy.run("check-model", "--pin").returncode == 1
    gate = ("check-model", "-c", "constraints.txt")
    assert verdicts(toy.json(*gate)) == {"1.0.0": "pass", "1.2.0": "pass"}
    toy.release("1.0.1", "skew()")
    assert verdicts(toy.json(*gate, code=1))["1.0.1"] == "mismatch"
    (toy.folder / "constraints.txt").write_text("toy-runtime==1.1.0")
    assert verdicts(toy.json(*gate, code=1)) == {"1.1.0": "mismatch"}
    assert verdicts(toy.json(*gate, "--baseline=toy==1.0.0", code=1)) == {"1.1.0": "mismatch"}
    (toy.folder / "constraints.txt").write_text("numpy\ntorch==2.5.1")
    run = toy.run(*gate)
    assert run.returncode == 2
    assert "constraints.txt: any release of toy-runtime is allowed" in run.stderr


@pytest.mark.parametrize(
    ("name", "text", "versions"),
    [
        (
            "pyproject.toml",
            '[project]\ndependencies = ["numpy", "Toy-Runtime<1.2"]',
            ["1.0", "1.1"],
        ),
        ("pyproject.toml", '[tool.uv]\nconstraint-dependencies = ["toy-runtime==2"]', ["2.0"]),
        (
            "pyproject.toml",
            'project.dependencies = ["toy-runtime==1"]\n'
            'tool.uv.override-dependencies = ["toy-runtime==2"]',
            ["2.0"],
        ),
        (
            "pyproject.toml",
            'project.optional-dependencies.cpu = ["toy-runtime==1"]\n'
            'dependency-groups.test = [{include-group = "x"}, "toy-runtime==1.2"]',
            ["1.0", "1.2"],
        ),
        ("pyproject.toml", 'tool.poetry.dependencies.Toy_Runtime = "^1.1"', ["1.1", "1.2"]),
        ("pyproject.toml", 'tool.poetry.dependencies.toy-runtime = "~1.1 || 2.*"', ["1.1", "2.0"]),
        ("pyproject.toml", 'tool.poetry.dependencies.toy-runtime = ">= 1.1 <1.2"', ["1.1"]),
        ("pyproject.toml", 'tool.poetry.dependencies.toy-runtime = "*"', "unlimited"),
        ("pyproject.toml", 'tool.poetry.group.a.dependencies.toy-runtime.version = "1.2"', ["1.2"]),
        (
            "pyproject.toml",
            "tool.poetry.dependencies.toy-runtime = ["
            '{version = "1.0", python = "<3.11"}, {version = "2.0", python = "^3.11"}]',
            ["1.0", "2.0"],
        ),
        (
            "pyproject.toml",
            'dependency-groups.a = ["toy-runtime<2"]\n'
            'dependency-groups.b = [{include-group = "a"}, "toy-runtime"]',
            ["1.0", "1.1", "1.2"],
        ),
        ("pyproject.toml", "project = 1\npackage = [1]", "unlimited"),
        ("pylock.toml", '[[packages]]\nname = "toy-runtime"\nversion = "1.1"', ["1.1"]),
        ("pylock.toml", '[[packages]]\nname = "toy-runtime"', "unlimited"),
        (
            "poetry.lock",
            'package = [{name="toy-runtime", version="1.0"}, {name="toy-runtime", version="2.0"}]',
            ["1.0", "2.0"],
        ),
    ],
)
def test_it_reads_projects_and_locks(tmp_path, name, text, versions):
    (tmp_path / name).write_text(text)
    assert allowed(tmp_path / name) == versions


def test_files_hold_together(tmp_path):
    (tmp_path / "a.txt").write_text("toy-runtime>1.0")
    (tmp_path / "b.txt").write_text("toy-runtime<2")
    (limit,) = read_constraints(tmp_path.iterdir(), ["toy-runtime"]).values()
    assert [*filter(limit.admits, VERSIONS)] == ["1.1", "1.2"]


def test_check_notices_a_pin_on_a_release_that_it_did_not_pass(toy):
    def findings(*arguments, code):
        found = toy.json("check", *arguments, code=code)["findings"]
        return {(x["file"], x["severity"], x["message"].rpartition(", ")[2]) for x in found}

    toy.release("1.0", "skew()")
    toy.release("2.0")
    toy.manifest('[backends.toy]\nversions = ">=2"')
    toy.run("resolve")
    (toy.folder / "requirements.txt").write_text("toy-runtime==1.0")
    (toy.folder / "pyproject.toml").write_text("[not ours")
    assert findings("--pin", code=0) == {
        ("requirements.txt", "warning", "which this run did not check")
    }
    (toy.folder / "requirements.txt").replace(toy.folder / "constraints.txt")
    assert findings(code=1) == {("constraints.txt", "error", "which this run did not check")}
    assert findings("--backend=toy==2.0", code=0) == set()
    assert findings("--pin", code=1) == {("constraints.txt", "error", "which no release can meet")}


def test_a_pin_is_replaced_whatever_was_written_after_its_mark(tmp_path):
    path = tmp_path / "constraints.txt"
    path.write_text("a==1 #pinned by registry: toy, see ticket\nb==1  # pinned by registry: toy2\n")
    write_constraints(path, ["a==2  # pinned by registry: toy"])
    assert [line.split()[0] for line in path.read_text().splitlines()] == ["b==1", "a==2"]


def test_one_model_cannot_set_the_pin_for_all(toy):
    toy.release("1.0")
    toy.manifest(f'[backends.toy]\n[[models]]\npath = "{toy.model()}"\n[[models]]\npath = "b.onnx"')
    run = toy.run("check-model", "model.onnx", "--pin")
    assert (run.returncode, "not being checked: b.onnx" in run.stderr) == (2, True)
    assert not (toy.folder / "constraints.txt").exists()


def test_no_model_is_excused_from_a_release_that_the_file_allows(toy):
    toy.release("1.0")
    toy.release("1.1", "skew()")
    toy.manifest(f'[[models]]\npath = "{toy.model()}"\nbackends = "toy==1.0"')
    (toy.folder / "r.txt").write_text("toy-runtime<2")
    assert verdicts(toy.json("check-model", "-c", "r.txt", code=1))["1.1"] == "mismatch"
    assert verdicts(toy.json("check-model", "-c", "r.txt", "--backend=toy<1.1")) == {"1.0": "pass"}


@pytest.mark.parametrize(
    ("line", "severity"),
    [
        ("numpy<2", None),
        ("numpy==1.26.4", None),
        ("numpy~=1.24", None),
        ("numpy<2.0a0", None),
        ("numpy==1.26.0rc1", None),
        ("numpy==2.0.0rc1", "error"),
        ("", "warning"),
        ("numpy>=1.26,<2.1", "warning"),
        ("numpy==2.4.6", "error"),
        ("numpy>=2", "error"),
    ],
)
def test_a_file_must_keep_the_bounds_that_a_release_does_not_declare(tmp_path, line, severity):
    (path := tmp_path / "r.txt").write_text(f"onnxruntime==1.18.0\n{line}")
    results = [result(version, backend="onnx") for version in ("1.18.0", "1.19.2")]
    found = broken_bounds(results, Project(tmp_path), Settings(constraints=[path]))
    assert [x.severity for x in found] == [severity] * bool(severity)


def test_a_file_that_keeps_a_release_from_its_known_bound_is_an_error(toy):
    toy.release("1.0")
    (toy.folder / "r.txt").write_text("toy-runtime==1.0\nnumpy>=99")
    found = toy.json("check-model", toy.model(), "--backend=toy", "-c", "r.txt", code=1)["findings"]
    assert [x["rule"] for x in found] == ["pin-breaks-bound"]
