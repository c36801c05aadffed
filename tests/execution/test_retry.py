"""Failures that come and go, and those that an earlier case caused."""

from functools import partial

import pytest

import registry
from registry.errors import CrashError, HangError, MismatchError, RunError
from registry.execution.retry import Retrier

CRASH = CrashError("died", detail={"signal": "SIGSEGV"})
WRONG = MismatchError("wrong")


class Workers:
    """``fault(workers)`` says whether the subject fails now; if it ``spreads``, anything does."""

    def __init__(self, failure, fault, spreads=True):
        self.failure, self.fault = failure, fault
        self.started, self.runs, self.ran = 1, 0, []
        self.retrier = Retrier(self)
        self.retrier._probe = lambda: failure if spreads and fault(self) else None

    def stop(self):
        self.started, self.ran = self.started + 1, []

    def attempt(self, work):
        return work()

    def call(self, name):
        self.ran.append(name)
        self.runs += name == "subject"
        if name == "subject" and self.fault(self):
            raise self.failure
        return name

    def excuse(self, earlier=("a", "b")):
        calls = [partial(self.call, name) for name in earlier]
        return self.retrier._retry(self.failure, partial(self.call, "subject"), calls)[1]


@pytest.mark.parametrize("failure", [WRONG, CRASH, RunError("no"), HangError("slow")])
@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lambda x: x.runs % 3 == 0, id="one run in three"),
        pytest.param(lambda x: x.runs % 20 == 0, id="one run in twenty"),
        pytest.param(lambda x: x.started % 4 == 0, id="one worker in four"),
        pytest.param(lambda x: len(x.ran) > 30, id="any old worker"),
    ],
)
def test_a_fault_that_comes_and_goes_stands(failure, fault):
    with pytest.raises(type(failure), match="it comes and goes") as caught:
        Workers(failure, fault).excuse(["a"] * 30)
    assert caught.value.detail["intermittent"]


@pytest.mark.parametrize("failure", [WRONG, CRASH])
def test_a_failure_is_excused_if_earlier_cases_are_shown_to_cause_it(failure):
    workers = Workers(failure, lambda x: "a" in x.ran)
    for _ in range(2):
        assert "only after what ran earlier" in workers.excuse()
        assert workers.ran == []


def test_a_wrong_value_that_needs_a_used_worker_and_spares_other_models_stands():
    with pytest.raises(MismatchError, match="it comes and goes"):
        Workers(WRONG, lambda x: "a" in x.ran, spreads=False).excuse()


def test_a_release_that_is_wrong_on_anything_even_when_fresh_has_no_excuse():
    workers = Workers(WRONG, lambda x: "a" in x.ran)
    workers.retrier._probe = lambda: WRONG
    with pytest.raises(MismatchError):
        workers.excuse()


@pytest.mark.parametrize("earlier", [(), ("a",)])
def test_a_wrong_value_needs_to_be_seen_only_once(earlier):
    with pytest.raises(MismatchError):
        Workers(WRONG, lambda _: False).excuse(earlier)


def test_a_crash_needs_to_be_seen_only_once():
    with pytest.raises(CrashError, match="20 other runs passed"):
        Workers(CRASH, lambda _: False).excuse()


def test_a_timeout_that_does_not_recur_is_excused_each_time():
    workers = Workers(HangError("slow"), lambda _: False)
    assert all("did not recur" in workers.excuse() for _ in range(2))


def test_a_slow_model_gets_two_fresh_workers(monkeypatch):
    monkeypatch.setattr("registry.execution.retry._PATIENCE_SECONDS", -1)
    assert "in 2 runs" in Workers(HangError("slow"), lambda _: False).excuse(())


def test_a_release_that_keeps_hanging_is_mentioned_once(toy, monkeypatch):
    def hang(*_):
        raise HangError("slow")

    said, observer = [], registry.Observer()
    observer.warn = said.append
    toy.release("1.0")
    monkeypatch.setattr(Retrier, "run", hang)
    settings = registry.Settings(jobs=1, observer=observer)
    assert len(registry.check_backend(["toy>=1"], suites=["tensors"], settings=settings)) > 3
    assert ["--timeout" in each for each in said] == [True]


def signs():
    return registry.check_backend(["toy>=1"], suites=["signs"], settings=registry.Settings(jobs=1))


@pytest.mark.parametrize(("fault", "verdict"), [("skew()", "mismatch"), ("crash()", "crash")])
def test_a_release_that_fails_one_run_in_three_does_not_pass(toy, tmp_path, fault, verdict):
    runs = tmp_path / "runs"
    count = f"open({str(runs)!r}, 'a').write('.') and os.path.getsize({str(runs)!r})"
    toy.release("1.0", f'if "Neg" in operators and ({count}) % 3 == 1: {fault}')
    results = signs()
    assert [x.verdict for x in results] == ["pass", verdict, "pass"]
    assert results[1].message.startswith("it comes and goes (2 other runs passed): ")


@pytest.mark.parametrize(
    ("fault", "verdict", "message"),
    [
        ("if state: crash()", "pass", "a crash came only after what ran earlier in its worker"),
        ("if state: skew()", "pass", "a mismatch came only after what ran earlier in its worker"),
        ('if state and "Neg" in operators: skew()', "mismatch", "it comes and goes"),
    ],
)
def test_a_case_is_excused_if_an_earlier_one_broke_the_worker(toy, fault, verdict, message):
    toy.release("1.0", f'{fault}\nif "Abs" in operators: state["damaged"] = True')
    results = signs()
    assert [x.verdict for x in results] == ["pass", verdict, "pass"]
    assert message in results[1].message
