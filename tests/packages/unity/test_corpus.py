import csv
import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from registry import manifests
from registry.manifests.make_unity_editors import compact
from registry.packages.auditing import audit
from registry.packages.diffing import diff

pytestmark = pytest.mark.corpus

RULES = {
    "barracuda-upgrade": [
        "missing-comma",
        "internal-registry",
        "internal-registry",
        "preview-package",
    ],
    "clean": [],
    "windows-saved": [],
}


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.mark.parametrize(
    "modes", ["update stale invalid", pytest.param("keep fresh", marks=pytest.mark.thorough)]
)
def test_the_score(corpus, modes):
    command = shutil.which("registry", path=Path(sys.executable).parent)
    score = [sys.executable, corpus / "unity/score.py", "--registry", command, "--verbose"]
    done = subprocess.run([*score, *modes.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_audit_gives_every_expected_row_and_no_other_error(corpus):
    expected = rows(corpus / "unity/broken/expected.tsv")
    for case in {row["case"] for row in expected}:
        findings = audit(corpus / "unity/broken" / case).findings
        wanted = [row for row in expected if row["case"] == case and row["severity"] != "none"]
        for row, rule in zip(wanted, RULES.get(case, [case]), strict=True):
            (match,) = (f for f in findings if (f.rule, f.file) == (rule, row["file"]))
            assert match.severity == row["severity"]
            assert row["line"] in ("", str(match.line))
            findings.remove(match)
        # That package.json also has a `registry`, which only a project manifest can have.
        assert [f.rule for f in findings] == ["misplaced-field"] * (case == "barracuda-upgrade")


@pytest.mark.thorough
def test_the_errors_in_projects_that_are_in_sync_are_the_known_ones(corpus):
    in_sync = {row["case"] for row in rows(corpus / "unity/cases.tsv") if "keep" in row["modes"]}
    findings = audit(corpus / "unity/projects").findings
    errors = [f.rule for f in findings if f.severity == "error" and f.file.split("/")[0] in in_sync]
    assert Counter(errors) == {
        "retired-registry": 6,
        "absolute-path": 4,
        "internal-registry": 4,
        "invalid-version": 1,
        "stale-lock": 1,
    }
    mismatched = {f.file.split("/")[0] for f in findings if f.rule == "editor-mismatch"}
    assert mismatched == {"uloopmcp-2", "unity-imageloader-2"}


def test_the_barracuda_upgrade(corpus):
    broken = corpus / "unity/broken"
    groups = diff(broken / "barracuda-upgrade.before.json", broken / "barracuda-upgrade/Project")
    sizes = [(group.kind, len(group.changes)) for group in groups]
    assert sizes == [("prerelease", 1), ("internal-registry", 14), ("dependencies", 1)]


def test_the_bundled_table_is_what_its_script_makes(corpus):
    table = Path(manifests.__file__).with_name("unity-editors.json").read_text()
    assert table == compact(json.loads((corpus / "unity/editors.json").read_bytes()))
