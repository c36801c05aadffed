import re
import subprocess
import sys
from pathlib import Path

import pytest

import registry
from registry.formats.onnx.building import build_model, node

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "api.md").read_text()


def test_the_documented_example_runs(tmp_path, monkeypatch, capsys):
    row = ("float32", ["batch", 3])
    (tmp_path / "model.onnx").write_bytes(
        build_model([node("Neg", "x", "y")], {"x": row}, {"y": row})
    )
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    assert "pass agrees exactly" in capsys.readouterr().out


def test_help_imports_nothing_slow():
    script = (
        "import sys; from registry.cli.main import cli\n"
        "cli(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "check-backend" in loaded
    assert not {"httpx", "numpy", "onnx", "packaging", "pluggy", "pydantic", "rich"} & set(loaded)


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in slugs, f"{page.name}: {path}#{anchor}"


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text()


@pytest.mark.parametrize(
    "wrong",
    [{"timeout": float("nan")}, {"timeout": 0}, {"jobs": -1}, {"pick": "x"}, {"constraints": "a"}],
)
def test_settings_that_make_no_sense_are_refused(wrong):
    with pytest.raises(registry.InputError, match=next(iter(wrong))):
        registry.Settings(**wrong)
