from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from registry.checks.models.safe import specifier

VERSIONS = st.builds(
    lambda *parts: Version("{}.{}.{}{}".format(*parts)),
    st.integers(1, 2),
    st.integers(0, 2),
    st.integers(0, 2),
    st.sampled_from(["", "", "", "rc1", ".post1"]),
)


@given(st.dictionaries(VERSIONS, st.sampled_from(["safe", "failed", "unchecked"])), VERSIONS)
def test_the_specifier_admits_the_safe_releases_and_no_other(published, one):
    published[one] = "safe"
    safe = sorted(version for version, state in published.items() if state == "safe")
    checked = {version for version, state in published.items() if state != "unchecked"}
    admitted = SpecifierSet(specifier(safe, checked, published)).filter(published, prereleases=True)
    assert sorted(admitted) == safe
