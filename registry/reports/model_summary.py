"""A model's description, for a terminal."""

from collections.abc import Mapping
from typing import Any

from registry.mlagents.contract import actions_text
from registry.reports.findings import findings_text
from registry.reports.text import paragraph, printable, size_text, table
from registry.support.findings import Finding
from registry.support.wording import shape_text


def model_summary_text(model: Mapping[str, Any]) -> str:
    facts = [
        ["  producer", f"{model['producer']} {model['producer_version']}".strip() or "not given"],
        ["  version", f"{model['model_version']}, in IR version {model['ir_version']}"],
        ["  opsets", ", ".join(f"{domain} {n}" for domain, n in model["opsets"].items())],
        ["  weights", f"{model['parameters']:,} values, {size_text(model['weight_bytes'])}"],
        *(["  side file", name] for name in model["side_files"]),
    ]
    lines = [printable(model["path"]), table(facts)]
    for title in ("inputs", "outputs"):
        rows = [[f"  {x['name']}", x["dtype"], shape_text(x["shape"])] for x in model[title]]
        lines += [title, table(rows) or "  none"]
    operators = model["operators"]
    counts = ", ".join(f"{name}*{n}" if n > 1 else name for name, n in operators.items())
    lines += [f"operators ({sum(operators.values())} nodes)", paragraph(counts, 2)]
    if policy := model["policy"]:
        actions = actions_text(policy["continuous"], policy["branches"] or policy["discrete"])
        rows = [
            ["  model API", str(policy["api"] or "not given")],
            ["  actions", actions + (", also deterministic" if policy["deterministic"] else "")],
            ["  memory", str(policy["memory"] or "none")],
        ]
        lines += ["ML-Agents policy", table(rows)]
    if model["findings"]:
        lines += ["", findings_text([Finding(**each) for each in model["findings"]])]
    return "\n".join(lines)
