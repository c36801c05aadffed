from pathlib import Path

import registry
from registry import manifests
from registry.packages.addresses import exposure, public
from registry.project.project import find_project

EXAMPLE = Path(manifests.__file__).with_name("unity-example")


def test_a_project_is_found_from_the_folder_that_holds_its_manifest():
    (resolution,) = registry.resolve(EXAMPLE / "Packages", check=True, offline=True)
    assert (resolution.lock, resolution.changes) == (EXAMPLE / "Packages/packages-lock.json", ())
    assert registry.why("com.unity.burst", EXAMPLE / "Packages")


def test_a_sibling_folder_is_not_part_of_this_project(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir(), (tmp_path / "sibling").mkdir()
    (tmp_path / "here" / "registry.toml").write_text("")
    monkeypatch.chdir(tmp_path / "here")
    assert find_project(Path("../sibling")).manifest is None


def test_a_password_in_an_address_with_no_scheme_is_found_and_hidden():
    address = "me:hunter2@example.com:team/repo.git"
    assert (public(address), exposure(address)) == ("me@example.com:team/repo.git", "error")
    assert (public(public(address)), exposure(public(address))) == (public(address), None)
