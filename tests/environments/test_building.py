"""Build real environments from a loopback index, damage them, and repair them."""

import base64
import hashlib
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from io import BytesIO

import pytest

import registry
from registry.environments import damage
from registry.environments.building import LABEL, build_stamp, ensure_built, repair
from registry.environments.environment import host_environment, plan_environment
from registry.errors import UnavailableError
from registry.hooks.loading import installed
from registry.packages.python.indexes import Indexes
from registry.project.project import find_project
from registry.support.observer import SILENT, Observer
from registry.support.scratch import delete

SOURCE = "print('sound')\n"


def base64_hash(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


class Site(Observer):
    """One planned environment, whose wheel lists the hashes that ``spell_hash`` gives."""

    def __init__(self, toy, spell_hash=base64_hash):
        self.warnings = []
        name = toy.index.add("toy-runtime", "1.0", files={"toy_runtime.py": SOURCE})
        content = with_hashes(toy.index.files[name].content, spell_hash)
        self.wheel_hash = hashlib.sha256(content).hexdigest()
        toy.index.files[name] = replace(
            toy.index.files[name], content=content, sha256=self.wheel_hash, size=len(content)
        )
        toy.manifest()
        registry.resolve()
        self.project = find_project(toy.folder)
        (release,) = self.project.lock.releases
        plugin = installed().backend("toy")
        self.environment = plan_environment(plugin, release, offline=True, observer=SILENT)

    def warn(self, message):
        self.warnings.append(message)

    def ensure_built(self, offline=False):
        ensure_built(self.environment, Indexes(self.project.addresses, {}, offline=offline), self)

    def repair(self, offline=False):
        return repair(self.environment, Indexes(self.project.addresses, {}, offline=offline), self)

    def file(self, pattern):
        return next(self.environment.folder.rglob(pattern))


def with_hashes(wheel, spell_hash):
    content = BytesIO()
    with zipfile.ZipFile(BytesIO(wheel)) as old, zipfile.ZipFile(content, "w") as new:
        *names, record = old.namelist()
        lines = f"{record},,\n"
        for name in names:
            data = old.read(name)
            new.writestr(name, data)
            lines += f"{name},sha256={spell_hash(data)},{len(data)}\n"
        new.writestr(record, lines)
    return content.getvalue()


def replace_in_place(path, old, new):
    """Keep the size and the time, as a failing disk would. Links to the file change too."""
    status, data = path.stat(), path.read_bytes()
    assert old in data
    path.write_bytes(data.replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture
def site(toy, monkeypatch):
    monkeypatch.setenv("UV_LINK_MODE", "hardlink")
    site = Site(toy)
    site.ensure_built()
    return site


def test_building_and_reusing_hash_nothing(toy, monkeypatch):
    monkeypatch.delattr(damage, "_sha256")
    site = Site(toy)
    site.ensure_built()
    stamp = build_stamp(site.environment)
    site.ensure_built()
    assert site.file("toy_runtime.py").read_text() == SOURCE
    assert (build_stamp(site.environment), site.warnings) == (stamp, [])


@pytest.mark.parametrize("spell_hash", [base64_hash, lambda data: hashlib.sha256(data).hexdigest()])
def test_a_sound_environment_is_left_alone(toy, spell_hash):
    site = Site(toy, spell_hash)
    site.ensure_built()
    stamp = build_stamp(site.environment)
    assert site.repair() is False
    assert (build_stamp(site.environment), site.warnings) == (stamp, [])


def test_only_a_locked_release_is_managed(site):
    assert site.environment.managed
    assert site.environment.wheels_of("toy-runtime") == (f"sha256:{site.wheel_hash}",)
    site.environment = host = host_environment(installed().backend("reference"))
    site.ensure_built()
    assert (host.managed, host.wheels_of("onnx"), site.repair()) == (False, (), False)


@pytest.mark.parametrize("link_mode", ["hardlink", "symlink"])
def test_damage_does_not_come_back_from_uvs_cache(toy, monkeypatch, link_mode):
    monkeypatch.setenv("UV_LINK_MODE", link_mode)
    site = Site(toy)
    site.ensure_built()
    stamp = build_stamp(site.environment)
    replace_in_place(site.file("toy_runtime.py"), b"sound", b"wrong")
    assert (site.repair(), site.repair()) == (True, False)
    assert site.file("toy_runtime.py").read_text() == SOURCE
    assert site.warnings == ["toy 1.0 is damaged, and is built again: toy_runtime.py has changed"]
    assert build_stamp(site.environment) != stamp


@pytest.mark.parametrize(
    "pattern", ["toy_runtime.py", "RECORD", "toy*.dist-info", "pyvenv.cfg", "site-packages"]
)
def test_what_is_missing_comes_back_even_offline(site, pattern):
    path = site.file(pattern)
    delete(path)
    assert (site.repair(offline=True), site.repair(), path.exists()) == (True, False, True)


def test_a_missing_interpreter_comes_back(site):
    site.environment.python.unlink()
    assert (site.repair(), site.environment.python.is_file()) == (True, True)


def test_an_emptied_record_hides_nothing(site):
    site.file("toy*.dist-info/RECORD").write_text("")
    site.file("toy_runtime.py").write_text("")
    assert (site.repair(), site.file("toy_runtime.py").read_text()) == (True, SOURCE)


def test_offline_a_damaged_cache_is_an_error(site):
    replace_in_place(site.file("toy_runtime.py"), b"sound", b"wrong")
    with pytest.raises(UnavailableError, match="run once without --offline"):
        site.repair(offline=True)
    assert site.repair() is True


def test_a_wheel_with_a_wrong_record_is_built_again_once_and_still_checked(toy):
    site = Site(toy, lambda data: base64_hash(data + b"wrong"))
    site.ensure_built()
    assert [site.repair(), site.repair(), site.repair(offline=True)] == [True, False, False]
    replace_in_place(site.file("toy_runtime.py"), b"sound", b"wrong")
    assert (site.repair(), site.file("toy_runtime.py").read_text()) == (True, SOURCE)


@pytest.mark.parametrize("change", [shutil.move, shutil.copytree])
def test_a_package_installed_by_hand_is_noticed_before_any_failure(site, change):
    info = site.file("toy*.dist-info")
    change(info, info.with_name("toy_runtime-2.0.dist-info"))
    site.ensure_built()
    assert [path.name for path in info.parent.glob("toy*.dist-info")] == [info.name]
    assert len(site.warnings) == 1


def test_a_half_pruned_environment_is_built_again(site):
    site.file(LABEL).unlink()
    site.file("toy_runtime.py").unlink()
    site.ensure_built()
    assert (site.file("toy_runtime.py").read_text(), site.warnings) == (SOURCE, [])


def test_bytecode_is_reused_unless_it_is_damaged(site, tmp_path):
    def run():
        command = [*site.environment.command[:-1], script, "an argument"]
        variables = {"SYSTEMROOT": os.environ["SYSTEMROOT"]} if sys.platform == "win32" else {}
        return subprocess.check_output(command, text=True, env=variables).splitlines()

    script = tmp_path / "script.py"
    script.write_text("import sys, toy_runtime; print(*sys.argv[1:])")
    assert run() == ["sound", "an argument"]
    bytecode = site.file("toy_runtime.*.pyc")
    sound, inode = bytecode.read_bytes(), bytecode.stat().st_ino
    assert (run()[0], bytecode.stat().st_ino) == ("sound", inode)
    for damaged in (sound.replace(b"sound", b"wrong"), sound[:-20], b""):
        bytecode.write_bytes(damaged)
        assert (run()[0], bytecode.read_bytes()) == ("sound", sound)
    assert site.repair() is False
