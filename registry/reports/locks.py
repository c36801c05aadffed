"""The answers of ``why`` and ``diff`` as text."""

from collections.abc import Iterator, Sequence

from registry.packages.diffing import KINDS, Change, Group
from registry.packages.explaining import Explanation, Step
from registry.reports.text import one_line
from registry.support.wording import counted


def why_text(explanations: Sequence[Explanation]) -> str:
    lines = []
    for each in explanations:
        source = " ".join(filter(None, (each.source, each.origin)))
        lines.append(f"{each.name} {each.version} ({source}){_within(each.environment)}")
        lines += [f"  {_chain(chain)}" for chain in each.chains] or ["  nothing asks for it"]
        if each.note:
            lines.append(f"  note: {each.note}")
    return "\n".join(map(one_line, lines))


def _chain(steps: Sequence[Step]) -> str:
    *askers, last = steps
    path = " -> ".join(["the project", *(f"{step.name} {step.version}" for step in askers)])
    return f"{path} {f'asks for {last.requested}' if last.requested else 'needs it'}"


def diff_text(groups: Sequence[Group]) -> str:
    blocks = ["\n".join(map(one_line, _group(group))) for group in groups]
    return "\n\n".join(blocks) or "No changes"


def _group(group: Group) -> Iterator[str]:
    yield f"{counted(len(group.changes), 'package')} {KINDS[group.kind]}"
    if not group.kind.endswith("registry"):
        yield from (f"  {c.name}: {_move(c)}{_within(c.environment)}" for c in group.changes)
        return
    for move in dict.fromkeys(map(_move, group.changes)):
        yield f"  {move}"
        yield from (
            f"    {c.name}{_within(c.environment)}" for c in group.changes if _move(c) == move
        )


def _move(change: Change) -> str:
    return " -> ".join(filter(None, (change.old, change.new)))


def _within(environment: str) -> str:
    return f", in {environment}" if environment else ""
