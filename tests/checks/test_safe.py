"""The specifier, and the lines of a pin."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from registry.checks.specifiers import MOST_EXCLUSIONS, pin_requirements, specifier
from registry.checks.status import Tried

VERSIONS = st.builds(
    lambda *parts: Version("{}.{}.{}{}".format(*parts)),
    st.integers(1, 3),
    st.integers(0, 3),
    st.integers(0, 2),
    st.sampled_from(["", "", "", "rc1", ".post1"]),
)


def versions(text):
    return [Version(word) for word in text.split()]


def tried(version, pythons=">=3.10", bounds=()):
    today = {"bounds": list(bounds), "shared": [], "newest": {}, "pythons": pythons}
    return Tried("toy", str(version), 11, today)


@given(st.dictionaries(VERSIONS, st.booleans()), VERSIONS)
def test_the_specifier_admits_the_safe_releases_and_no_other(is_safe, one):
    is_safe[one] = True
    safe = sorted(filter(is_safe.get, is_safe))
    assert sorted(SpecifierSet(specifier(safe, is_safe)).filter(is_safe, prereleases=True)) == safe


@pytest.mark.parametrize(
    ("safe", "known", "spelled"),
    [
        ("1.19.2 1.21.1", "", ">=1.19.2,<=1.21.1,!=1.20.*,!=1.21.0"),
        ("1.0.0 1.0.2", "", ">=1.0.0,<=1.0.2,!=1.0.1"),
        ("2023.3.0 2025.1.0", "2024.6.0", ">=2023.3.0,<=2025.1.0,!=2024.*,!=2025.0.*"),
        ("1.0 1.1.0.post1", "", ">=1.0,<=1.1.0.post1,!=1.1.0"),
        ("1.0 1.1", "1.0.5 1.1rc1", ">=1.0,<=1.1,!=1.0.5,!=1.1rc1"),
        ("1.0.0 1.0.20240101", "", "==1.0.20240101"),
        ("2.0", "2.0+cpu", "==2.0,!=2.0+cpu"),
        ("2.0+cpu 2.1+cpu", "", "==2.1+cpu"),
    ],
)
def test_gaps_are_worked_out_from_the_numbers(safe, known, spelled):
    assert specifier(versions(safe), versions(known)) == spelled


def test_each_python_gets_a_release_and_only_the_bounds_that_it_needs():
    old, new = tried("1.18.0", ">=3.10,<3.13", ["numpy<2"]), tried("1.32.0", ">=3.11,<3.15")
    assert pin_requirements("a", [old, new], []) == [
        'a==1.18.0 ; python_version < "3.11"',
        'a==1.32.0 ; python_version >= "3.11"',
        'numpy<2 ; python_version < "3.11"',
    ]
    assert pin_requirements("a", [old], []) == ["a==1.18.0", "numpy<2"]
    assert pin_requirements("a", [old, tried("1.19.0", ">=3.10,<3.14")], []) == [
        'a>=1.18.0,<=1.19.0 ; python_version < "3.13"',
        'a==1.19.0 ; python_version >= "3.13"',
        'numpy<2 ; python_version < "3.13"',
    ]


def test_a_pin_stays_within_one_major_version():
    assert pin_requirements("a", [tried("1.0"), tried("2.0"), tried("2.1")], []) == ["a>=2.0,<=2.1"]


def test_a_plugins_bound_keeps_its_own_marker():
    lines = pin_requirements("a", [tried("1.0", bounds=["b<2; os_name == 'nt'"])], [])
    assert lines == ["a==1.0", "b<2 ; (os_name == 'nt')"]


def test_a_pin_names_a_pre_release_only_if_nothing_else_passed():
    assert pin_requirements("a", [tried("1.0"), tried("1.1.dev5")], []) == ["a==1.0"]
    assert pin_requirements("a", [tried("1.1rc1")], []) == ["a==1.1rc1"]


@given(
    st.dictionaries(
        VERSIONS, st.tuples(st.integers(10, 13), st.integers(0, 3), st.booleans()), min_size=1
    ),
    st.sets(VERSIONS),
)
def test_a_pin_is_short_and_installs_only_what_works_under_each_python(releases, others):
    installs = {}
    for version, (oldest, span, is_bounded) in releases.items():
        pythons = f">=3.{oldest},<3.{oldest + span + 1}"
        installs[version] = tried(version, pythons, ["numpy<2"] * is_bounded)
    lines = [Requirement(line) for line in pin_requirements("a", [*installs.values()], others)]
    for python in range(8, 17):
        values = {"python_version": f"3.{python}"}
        holding = [line for line in lines if line.marker is None or line.marker.evaluate(values)]
        (own,) = [line.specifier for line in holding if line.name == "a"]
        assert str(own).count("!=") <= MOST_EXCLUSIONS
        admitted = set(own.filter([*installs, *others], prereleases=True))
        assert admitted <= set(installs)
        able = {version for version in installs if python in installs[version].pythons}
        assert admitted & able or all(version.is_prerelease for version in able)
        is_bounded = any(installs[version].today["bounds"] for version in admitted)
        assert len(holding) == 1 + is_bounded
