"""The example plugin, installed beside the built wheel as a user would install it."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "registry-tract"
GUIDE = (ROOT / "docs" / "plugins.md").read_text("utf-8")
LITTER = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests")


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", "--no-python-downloads", *arguments], check=True)


def test_the_example_is_short_and_the_guide_quotes_it_truly():
    sources = [EXAMPLE / "pyproject.toml", *(EXAMPLE / "registry_tract").glob("*.py")]
    texts = [path.read_text("utf-8") for path in sources]
    assert sum(text.count("\n") for text in texts) < 80
    quotes = re.findall(r"```\w+\n(.*?)```", GUIDE.partition("## Add a static")[0], re.DOTALL)
    assert len(quotes) == 3
    assert [quote for quote in quotes if not any(quote in text for text in texts)] == []


@pytest.mark.releases
def test_it_adds_a_backend_and_a_suite_to_the_built_wheel(tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=LITTER)
    example = source / EXAMPLE.relative_to(ROOT)
    (suite,) = re.findall(r"## Add a suite.*?```python\n(.*?)```", GUIDE, re.DOTALL)
    with (example / "registry_tract" / "__init__.py").open("a") as module:
        module.write(suite)
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, source)
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", tmp_path / "venv", *tmp_path.glob("*.whl"), example)
    shutil.rmtree(source)

    (command,) = tmp_path.glob("venv/[bS]*/registry*")
    arguments = [command, "check-backend", "tract", "--format", "json"]
    results = json.loads(subprocess.check_output(arguments, cwd=tmp_path))["results"]

    passed = {result["subject"] for result in results if result["verdict"] == "pass"}
    assert passed > {"edges/relu-negative", "policies/recurrent", "sampling/multinomial-masked"}
    lacking = {op for x in results if x["verdict"] != "pass" for op in x["operators"]}
    assert lacking <= {"RandomNormalLike", "RandomUniformLike"}
