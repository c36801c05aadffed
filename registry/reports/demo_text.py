"""A demo's summary, for a terminal."""

from collections.abc import Mapping
from typing import Any

from registry.reports.text import table


def demo_report(summary: Mapping[str, Any]) -> str:
    """Render what ``summarize_demo`` returns. Its warnings go to the observer, not here."""
    unfinished = ", the last unfinished" if summary["episodes"] > summary["dones"] else ""
    facts = [
        ["demo", summary["name"] or "(no name)"],
        ["behavior", summary["behavior"] or "(no name)"],
        ["steps", f"{summary['steps']:,}"],
        ["episodes", f"{summary['episodes']:,}{unfinished}"],
        ["reward", f"{summary['reward_sum']:.6g} in all, {summary['mean_reward']:.6g} an episode"],
        ["actions", _actions(summary["continuous"], summary["branches"])],
    ]
    rows = [_observation(place, item) for place, item in enumerate(summary["observations"])]
    sensors = table([["input", "shape", "range", "stored as", "sensor"], *rows])
    return f"{table(facts)}\n\n{sensors if rows else 'no observations'}"


def _actions(continuous: int, branches: list[int]) -> str:
    parts = [f"{continuous} continuous"] if continuous else []
    if branches:
        parts.append(f"discrete branches {branches}")
    return ", ".join(parts) or "none"


def _observation(place: int, item: Mapping[str, Any]) -> list[str]:
    stored = "PNG" if item["png"] else "floats"
    if order := item["channel_order"]:
        stored += f", {'probably ' if item['order_guessed'] else ''}channel-{order}"
    return [
        f"obs_{place}",
        str(item["shape"]),
        "{:.4g} to {:.4g}".format(*item["range"]) if item["range"] else "-",
        stored,
        (item["name"] or "-") + (" (goal)" if item["goal"] else ""),
    ]
