"""How far ``registry bench`` can be trusted on a busy machine, and how long it takes."""

import argparse
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import registry
from registry.checks.models import prepare_models, select_releases
from registry.costs.comparing import Comparison
from registry.costs.samples import timed_samples
from registry.execution.run import open_executor
from registry.project.model_check import resolve_checks
from registry.project.project import Project
from registry.results.cost import Limits, judge_cost, time_ratio
from registry.support.processes import cores
from tests.helpers.real_models import real_model

RELEASE = "onnx==1.32.0"


@contextmanager
def spinning(count: int) -> Iterator[None]:
    command = [sys.executable, "-c", "while True: pass"]
    processes = [subprocess.Popen(command) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def compare(model: Path, count: int, limits: Limits, adapter: str | None = None) -> Counter[str]:
    """Compare a release with itself, or with itself behind that adapter, and count the verdicts."""
    project, verdicts, ratios = Project(Path.cwd()), Counter[str](), []
    checks = resolve_checks([registry.ModelCheck(model, backends=[RELEASE])], None, project)
    with (
        open_executor(project, registry.Settings()) as executor,
        prepare_models(select_releases(checks, executor), executor) as subjects,
    ):
        ((subject, (baseline,)),) = subjects.items()
        plugin = replace(baseline.plugin, adapter=adapter or baseline.plugin.adapter)
        step = subject.steps[0]
        samples = timed_samples(step, lambda: executor.local_worker(baseline))
        comparison = Comparison(step.model, samples, limits, executor.local_worker)
        for _ in range(count):
            cost = comparison.measure(replace(baseline, plugin=plugin), baseline)
            verdicts[judge_cost(cost, limits)[0]] += 1
            ratios.append(time_ratio(cost)["value"])
            print(f"  {dict(verdicts)}", end="\r", flush=True)
    print(f"  {dict(verdicts)}, with time ratios from {min(ratios):.3f} to {max(ratios):.3f}")
    return verdicts


def seconds_for_a_pair(model: Path) -> float:
    check = registry.ModelCheck(model, backends=["onnx==1.26.0 || ==1.27.0"])
    registry.check_model([check])  # This builds the environments.
    start = time.perf_counter()
    registry.bench([check], settings=registry.Settings(fresh=True))
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--spinners", type=int, default=cores(), help="processes that add load")
    spinners = parser.parse_args().spinners
    print(f"A pair of releases on MiniLM: {seconds_for_a_pair(real_model('minilm')):.1f} s")
    model = real_model("minilm-int8")
    with spinning(spinners):
        print("A release beside itself (no alarm in 100):")
        same = compare(model, 100, Limits(1.25, 1.25))
        print("Slowed by 15%, at a limit of 1.1 (at least 19 slower in 20):")
        slowed = compare(model, 20, Limits(1.1, None), "benchmarks.slowed:Slowed")
    sys.exit(same["slower"] + same["larger"] > 0 or slowed["slower"] < 19)


if __name__ == "__main__":
    main()
