"""The table in docs/limits.md and the code's constants stay in step."""

import re
from pathlib import Path
from pkgutil import resolve_name

from tests.helpers.oversized import TRIALS

ROOT = Path(__file__).parents[1]
UNITS = {"": 1, "MiB": 2**20, "GiB": 2**30}
# In the table's order.
CONSTANTS = [
    "support.files:TEXT_LIMIT",
    "results.documents:RESULTS_LIMIT",
    "packages.http:PAGE_LIMIT",
    "packages.python.simple:WHEEL_LIMIT",
    "formats.onnx.reading:MODEL_LIMIT",
    "formats.arrays:ARRAYS_LIMIT",
    "packages.unity.tarballs:UNPACKED_LIMIT",
    "packages.unity.assets:SCENE_LIMIT",
    "mlagents.recordings.data:RECORD_LIMIT",
    "mlagents.recordings.data:ARRAYS_LIMIT",
    "mlagents.episodes:DEMO_BYTES",
    "project.model_check:MOST_SAMPLES",
    "support.parsing:NESTING_LIMIT",
    "packages.unity.tarballs:RATIO_LIMIT",
    "packages.unity.tarballs:MEMBER_LIMIT",
    "formats.onnx.reading:NODE_LIMIT",
    "mlagents.recordings.data:VALUE_LIMIT",
    "mlagents.prefabs.scenes:PART_LIMIT",
    "mlagents.prefabs.agents:BRANCH_LIMIT",
]


def test_each_figure_is_its_constant():
    page = (ROOT / "docs/limits.md").read_text()
    rows = re.findall(r"(?m)^\| .* \| (2\^)?([\d,]+) ?(\w*) \|$", page)
    figures = [2 ** int(n) if power else int(n.replace(",", "")) * UNITS[x] for power, n, x in rows]
    documented = dict(zip(CONSTANTS, figures, strict=True))
    assert documented == {name: resolve_name(f"registry.{name}") for name in CONSTANTS}


def test_no_limit_is_left_out_of_the_table():
    declared = {
        f"{'.'.join(path.relative_to(ROOT / 'registry').with_suffix('').parts)}:{name}"
        for path in (ROOT / "registry").rglob("*.py")
        for name in re.findall(r"(?m)^([A-Z]\w*_LIMIT) = ", path.read_text("utf-8"))
    }
    assert declared | {trial.constant for trial in TRIALS.values()} <= set(CONSTANTS)
