import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.checks.status import good_releases
from registry.results.merging import merge, version_order
from registry.results.result import VERDICTS
from tests.helpers.results import result

RESULTS = st.lists(
    st.builds(
        result,
        version=st.sampled_from(["1.0", "1.1"]),
        subject=st.sampled_from(["m.onnx", "suite/case"]),
        verdict=st.sampled_from(["pass"] * 8 + list(VERDICTS)),
        platform=st.sampled_from(["linux", "linux", "win32"]),
    ),
    max_size=10,
)


@given(RESULTS, st.randoms())
def test_order_and_repeats_do_not_change_a_merge(results, random):
    def statuses(merged):
        return sorted((x.version, x.subject, x.platform, x.status) for x in merged)

    shuffled = random.sample(results * 2, 2 * len(results))
    assert statuses(merge(shuffled)) == statuses(merge(results))


@given(RESULTS)
def test_a_safe_release_failed_nowhere_and_answered_every_question(results):
    for version in good_releases(merge(results)):
        own = [x for x in results if x.version == version and x.verdict != "unavailable"]
        assert all(x.status != "failed" for x in own)
        assert {(x.subject, x.platform) for x in own} == {(x.subject, x.platform) for x in results}


def test_a_retried_job_fills_in_what_was_unavailable():
    assert merge([result(), result(verdict="unavailable")]) == [result()]


@pytest.mark.parametrize(
    ("second", "safe"),
    [
        ([result("1.1")], ["1.0", "1.1"]),
        ([result("1.1", verdict="unsupported")], ["1.0"]),
        ([result("1.1", verdict="unavailable")], ["1.0"]),
        ([result("1.1", static=True)], ["1.0"]),
        ([result("1.1"), result("1.1", "s/a", "unsupported"), result("1.1", "s/b")], ["1.1"]),
        ([result("1.1"), result("1.1", "s/a", "unsupported")], []),
        ([result("1.1"), result("1.1", "s/a", "crash", expected=True, reason="x")], ["1.1"]),
        ([result("1.1"), result("1.1", "s/a", reason="listed")], []),
        ([result("1.1"), result("1.1", platform="win32")], ["1.1"]),
        ([result("1.1", options={"device": "GPU"})], []),
        ([result("1.1", fingerprint="another file")], []),
    ],
)
def test_which_releases_are_safe(second, safe):
    assert good_releases([result("1.0"), *second]) == safe


def test_a_release_that_skipped_every_case_is_not_safe():
    assert good_releases([result("1.0", "s/a"), result("1.1", "s/a", "unsupported")]) == ["1.0"]


def test_versions_sort_by_number_whatever_their_scheme():
    ordered = ["1.9.0", "1.10.0rc1", "1.10.0-exp.1", "1.10.0", "2.0.0", "nightly"]
    assert sorted(ordered[3:] + ordered[:3], key=version_order) == ordered
