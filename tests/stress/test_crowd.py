"""Eight commands at once on one home."""

import pytest

import registry
from tests.helpers.arena import JSON, SUBJECTS, truth, verdicts, wait_for

pytestmark = pytest.mark.stress
CHECK, SUITE = ("check", "--pin"), ("check-backend", "toy>=1")
PRUNE, REPORT, RESOLVE = ("cache", "prune"), ("report",), ("resolve", "--upgrade")
MIXES = {
    "builds": [SUITE] * 4 + [CHECK] * 4,
    "everything": [RESOLVE, RESOLVE, CHECK, (*CHECK, "--fresh"), SUITE, REPORT, REPORT, PRUNE],
    "prunes": [(*CHECK, "--fresh"), (*SUITE, "--fresh")] * 2 + [PRUNE, (*PRUNE, "toy==1.1")] * 2,
}


@pytest.mark.parametrize("mix", MIXES)
def test_each_gets_the_answer_that_it_would_get_alone(arena, mix):
    arena.succeed("resolve")
    lock = arena.toy.lock.read_bytes()
    arena.forget("cache", arena.uv_cache)
    for _ in ("cold", "warm"):
        commands = arena.random.sample(MIXES[mix], 8)
        runs = arena.launcher.together([(*each, *JSON) for each in commands])
        for (name, *_), run in zip(commands, runs, strict=True):
            assert "warning" not in run.stderr
            if name == "report":
                seen = {cell: x for cell, x in verdicts(run).items() if x != "unavailable"}
                assert seen.items() <= truth().items()
                assert "1.1" not in (run.json["safe"].get("toy") or "")
            elif name.startswith("check"):
                subjects = SUBJECTS if name == "check" else SUBJECTS[:-1]
                assert (run.code, verdicts(run)) == (1, truth(subjects=subjects)), run.stdout
            else:
                assert run.code == 0, run.stderr
        assert arena.stored() == (len(truth()), len(truth()))
        assert (arena.toy.lock.read_bytes(), arena.leftovers()) == (lock, [])
        assert arena.constraints.read_text().count("toy-runtime==1.0") == 1


def test_a_damaged_home_is_mended_once(arena):
    arena.succeed("resolve"), arena.check()
    (arena.home / "results.sqlite").write_bytes(b"no database" * 99)
    for path in arena.home.rglob("toy_runtime.py"):
        path.unlink()
    runs = arena.launcher.together([("check", "--fresh", *JSON)] * 8)
    assert [verdicts(run) for run in runs] == [truth()] * 8
    said = "".join(run.stderr for run in runs)
    assert (said.count("set aside"), said.count("is built again")) == (1, 2), said
    assert arena.stored() == (len(truth()), len(truth()))


def test_prune_waits_for_a_check(arena, tmp_path):
    started = tmp_path / "started"
    arena.release("1.0", on_import=f"open({str(started)!r}, 'w'); __import__('time').sleep(1)")
    arena.succeed("resolve")
    pruned = []

    def prune(*_):
        wait_for(started.exists)
        pruned.extend(registry.prune_cache())

    run = arena.run("check", *JSON, meanwhile=prune)
    assert (verdicts(run), run.stderr, len(pruned)) == (truth(), "", 2)
