"""The table in docs/limits.md and the code's constants stay in step."""

import re
from pathlib import Path
from pkgutil import resolve_name

from tests.helpers.oversized import TRIALS

ROOT = Path(__file__).parents[1]
UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
# In the table's order.
CONSTANTS = [
    f"{module}:{name}"
    for module, *names in map(
        str.split,
        """\
        support.files TEXT_LIMIT
        packages.python.versions TARGET_LIMIT
        checks.models.request MOST_SAMPLES
        packages.python.manifest MANIFEST_LIMIT
        support.toml TABLE_LIMIT
        support.parsing NESTING_LIMIT
        packages.pip_config PIP_CONFIG_LIMIT
        packages.python.constraints _MOST_FILES _MOST_LINES _LONGEST_LINE
        results.documents RESULTS_LIMIT
        support.parsing VALUE_LIMIT
        packages.http PAGE_LIMIT
        packages.python.pages FILE_LIMIT TAG_COUNT_LIMIT TAG_LIMIT FIELD_LIMIT
        packages.python.simple WHEEL_LIMIT
        packages.unity.jsonfile VALUE_LIMIT SLIP_LIMIT
        packages.unity.selection PACKAGE_LIMIT
        packages.unity.package PACKAGE_JSON_LIMIT
        packages.unity.tarballs PACKED_LIMIT UNPACKED_LIMIT RATIO_LIMIT MEMBER_LIMIT
        models.reading MODEL_LIMIT NODE_LIMIT SUBGRAPH_LIMIT RANK_LIMIT DECLARED_LIMIT
        models.samples ARRAYS_LIMIT ARRAY_COUNT_LIMIT
        recordings.limits RECORD_BYTES OBSERVATIONS RECORD_VALUES ACTIONS RATIO ARRAY_BYTES
        models.episodes DEMO_BYTES
        models.assets SCENE_LIMIT
        models.scenes PART_LIMIT
        models.prefabs LINK_LIMIT
        models.scenes PREFAB_DEPTH_LIMIT OBJECT_DEPTH_LIMIT
        models.unity_yaml COMPONENT_LIMIT PATH_LIMIT
        models.prefabs BRANCH_LIMIT""".splitlines(),
    )
    for name in names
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
