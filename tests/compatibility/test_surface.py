"""What programs are written against. Lines may be added to the two lists, and never removed."""

import ast
import re
import shutil
from importlib import import_module
from pathlib import Path

import pytest

from registry._public import PUBLIC
from tests.compatibility.surface import surface

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
# Their keys are data, not fields.
MAPS = {"detail", "failed_plugins", "operators", "opsets", "option_help", "options", "safe"}


def assert_kept(name, lines):
    promised = set((HERE / name).read_text().splitlines())
    assert sorted(promised - set(lines)) == [], "these would break programs"
    assert sorted(set(lines) - promised) == [], f"add these to {name}, if they are to last"


def test_names_parameters_flags_and_routes():
    assert_kept("surface.txt", list(surface()))


def fields(value, path):
    if isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from () if key in MAPS else fields(item, f"{path}.{key}")


def json_fields(toy):
    toy.release("1.0")
    toy.release("1.1", "if 'Fuse' in enabled and 'Abs' in operators: skew()")
    toy.manifest(f'[backends.toy]\n[[models]]\npath = "{toy.model(operators=["Neg", "Abs"])}"')

    shutil.copy(HERE / "0.1.0" / "Walk.demo", ".")
    Path("package").mkdir()
    Path("package/package.json").write_text('{"name": "com.example.a", "unity": "2022.3",}')
    commands = {
        "resolve": 0,
        "bench --backend=toy==1.0": 0,
        "check-backend toy==1.0 --suite=signs": 0,
        "check-model": 1,
        "bisect model.onnx": 1,
        "report": 1,
        "backends": 0,
        "cache": 0,
        "inspect model.onnx": 0,
        "inspect Walk.demo": 0,
        "why numpy": 0,
        f"diff registry.lock {HERE / '0.1.0' / 'registry.lock'}": 0,
        "audit package": 1,
    }
    for command, code in commands.items():
        words = command.split(" ", 2)
        yield from fields(toy.json(*words, code=code), words[0] + " ")


def test_json_fields(toy):
    assert_kept("json.txt", list(json_fields(toy)))


@pytest.mark.parametrize("namespace", sorted(PUBLIC))
def test_every_name_is_exported_typed_and_documented(namespace):
    module = import_module(namespace)
    names = sorted(name for own in PUBLIC[namespace].values() for name in own)
    assert sorted(module.__all__) == names
    if (stub := Path(module.__file__).with_suffix(".pyi")).exists():
        imports = (x for x in ast.parse(stub.read_text()).body if isinstance(x, ast.ImportFrom))
        assert sorted(x.asname for each in imports for x in each.names) == names
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    text = module.__doc__ if namespace == "registry.errors" else manual
    assert [name for name in names if not re.search(rf"\b{name}\b", text)] == []


def test_the_bundled_plugins_import_only_public_names():
    private = []
    for path in (ROOT / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                private += [x.name for x in node.names if x.name.startswith("registry.")]
            elif isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "registry":
                public = sum(PUBLIC.get(node.module, {}).values(), ())
                private += [f"{node.module}.{x.name}" for x in node.names if x.name not in public]
    assert private == []
