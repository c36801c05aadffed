"""The default index must be the one that the real uv would use."""

import os
import re
import sys

import pytest

from registry.packages import uv
from registry.packages.uv_config import uv_index

PROJECT = '[project]\nname = "p"\nversion = "1"\n'
OTHER = "offline = true\n"


def index(name, prefix="", default="true"):
    url = f"http://127.0.0.1/{name}"
    return f'[[{prefix}index]]\nname = "{name}"\nurl = "{url}"\ndefault = {default}\n'


WORKSPACE = '[tool.uv.workspace]\nmembers = ["*"]\nexclude = {}\n' + index("root", "tool.uv.")
MEMBER = PROJECT + index("member", "tool.uv.")
CASES = {
    "the nearest file hides others": ({"uv.toml": index("outer"), "a/uv.toml": OTHER}, {}),
    "no tool.uv": ({"uv.toml": index("outer"), "a/pyproject.toml": PROJECT}, {}),
    "a broken pyproject": ({"pyproject.toml": "[[[", "user/uv/uv.toml": index("user")}, {}),
    "a member": ({"pyproject.toml": WORKSPACE.format([]), "a/pyproject.toml": MEMBER}, {}),
    "no member": ({"pyproject.toml": WORKSPACE.format(["a"]), "a/pyproject.toml": MEMBER}, {}),
    "one system file": ({"s1/uv/uv.toml": OTHER, "s2/uv/uv.toml": index("second")}, {}),
    "no system file": ({"s1/uv/uv.toml": index("system")}, {"UV_NO_SYSTEM_CONFIG": "1"}),
    "no files": ({"a/uv.toml": index("own")}, {"UV_NO_CONFIG": "y"}),
    "by name": ({"a/uv.toml": index("corp", default="false")}, {"UV_DEFAULT_INDEX": "corp"}),
    "another project": ({"a/b/pyproject.toml": MEMBER}, {"UV_PROJECT": "b"}),
}


@pytest.mark.parametrize(("files", "variables"), CASES.values(), ids=CASES)
def test_it_agrees_with_uv(tmp_path, monkeypatch, files, variables):
    for name, text in {"a/empty": "", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for name in [x for x in os.environ if x.startswith("UV_") and x != "UV_CACHE_DIR"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", f"{tmp_path / 's1'}:{tmp_path / 's2'}")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path / "a")
    asking = ("pip", "compile", "-", "--python", sys.executable, "--no-python-downloads")
    theirs = uv.as_configured(*asking, "--offline", "--no-header", "--emit-index-url")
    own = re.compile(r"http://127\.0\.0\.1/\w+")
    assert own.findall(str(uv_index())) == own.findall(theirs)[:1]
