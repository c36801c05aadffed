import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from registry.errors import InputError
from registry.packages.addresses import exposure, public
from registry.packages.auditing import audit
from registry.project.project import BUNDLED_MANIFEST
from tests.helpers.cli import registry, registry_json
from tests.helpers.unity import Project, write

ROOT = Path(__file__).parents[2]


@pytest.fixture
def repository(tmp_path):
    Project(tmp_path / "game").ask({}, registry="https://upm.corp.example").locked({})
    return tmp_path


def rules(path, **options):
    return [finding.rule for finding in audit(path, **options).findings]


@pytest.mark.parametrize(
    "setting",
    ['ignore = ["internal-registry"]', 'Allow_Hosts = "*.CORP.example"', 'exclude = ["game/"]'],
)
def test_configuration_silences_a_finding(repository, setting):
    assert rules(repository) == ["internal-registry"]
    write(repository / "registry.toml", f"\ufeff[audit]\r\n{setting}\r\n")
    assert rules(repository) == []


def test_flags_and_a_parents_configuration_do_too(repository):
    assert rules(repository, ignore=["internal-registry"]) == []
    assert rules(repository, allow_hosts=["upm.corp.example"]) == []
    write(repository / "registry.toml", '[audit]\nallow-hosts = ["upm.corp.example"]\n')
    assert rules(repository / "game/Packages/manifest.json") == []
    (repository / "game/.git").mkdir()
    assert rules(repository / "game") == ["internal-registry"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('ignore = ["stale"]', "no audit rule"),
        ("allow = []", "unknown key"),
        ("ignore = 1", "list"),
    ],
)
def test_bad_configuration_names_its_line(repository, setting, message):
    write(repository / "registry.toml", f"[audit]\n{setting}\n")
    with pytest.raises(InputError, match=f"registry.toml:2: .*{message}"):
        audit(repository)


def test_a_silenced_rule_is_not_fixed(tmp_path):
    path = write(tmp_path / "package.json", '\ufeff{"name": "com.acme.kit", "version": "1.0.0",}')
    audit(tmp_path, fix=True, ignore=["byte-order-mark"])
    assert path.read_text("utf-8") == '\ufeff{"name": "com.acme.kit", "version": "1.0.0"}'


def test_a_registry_toml_that_does_not_parse_stops_nothing(repository):
    write(repository / "registry.toml", '[indexes]\nown = "https://ci:sesame@x.example\n')
    findings = audit(repository).findings
    assert [(f.rule, f.line) for f in findings[1:]] == [
        ("credentials-in-url", 2),
        ("invalid-manifest", 2),
    ]
    assert findings[0].rule == "internal-registry"
    assert "sesame" not in repr(findings)


def test_faults_in_registry_toml(tmp_path):
    text = (
        '[indexes]\nown = "http://pypi.corp.example/simple"\n[backends.onnx]\nversions = ">=1.18"\n'
        '[[models]]\npath = "C:/dev/a.onnx"\ninputs = "absent.npz"\n'
    )
    write(tmp_path / "registry.toml", text)
    assert [(f.rule, f.line) for f in audit(tmp_path).findings] == [
        ("missing-lock", 1),
        ("insecure-url", 2),
        ("internal-registry", 2),
        ("absolute-path", 6),
        ("missing-path", 7),
    ]


@pytest.mark.parametrize(
    ("path", "rules"),
    [("../a.onnx", []), ("a.onnx", ["missing-path"]), ("../*.onnx", ["missing-path"])],
)
def test_a_model_is_looked_for_where_a_check_looks(tmp_path, path, rules):
    write(tmp_path / "a.onnx", "")
    write(tmp_path / "manifests/registry.toml", f'[[models]]\npath = "{path}"\n')
    assert [f.rule for f in audit(tmp_path).findings] == rules


def test_faults_in_registry_lock(tmp_path):
    for name in ("registry.toml", "registry.lock"):
        shutil.copy(BUNDLED_MANIFEST.with_name(name), tmp_path)
    assert rules(tmp_path) == []
    write(tmp_path / "registry.toml", '[backends.onnx]\nversions = "==1.2.3"\n')
    findings = audit(tmp_path).findings
    assert {f.rule for f in findings} == {"stale-lock"}
    assert "onnx with versions '==1.2.3' and the lock has" in findings[0].message
    for text, rule in (("<<<<<<< HEAD\n", "merge-conflict"), ("version = 0\n", "invalid-lock")):
        write(tmp_path / "registry.lock", text)
        assert rules(tmp_path) == [rule]


def test_the_command_in_each_format(repository):
    (finding,) = registry_json("audit", repository / "game", code=1)["findings"]
    assert (finding["file"], finding["line"]) == ("Packages/manifest.json", 3)
    text, github, sarif = (
        registry("audit", "game", "--format", name, cwd=repository).stdout
        for name in ("text", "github", "sarif")
    )
    assert text.startswith("game/Packages/manifest.json:3: error: the default registry")
    assert text.endswith("\n1 error\n")
    assert github.startswith("::error file=game/Packages/manifest.json,line=3,title=internal-")
    assert json.loads(sarif)["runs"][0]["results"][0]["ruleId"] == "internal-registry"
    assert registry("audit", repository, "--allow-host", "upm.corp.example").returncode == 0
    assert registry("audit", repository / "absent").returncode == 2


def test_the_pre_commit_hook_runs_an_audit(repository):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert re.search(hook["files"], "game/Packages/packages-lock.json")
    assert not re.search(hook["files"], "game/Assets/Agent.cs")
    assert "[internal-registry]" in registry(*hook["entry"].split()[1:], cwd=repository).stdout


def test_the_manual_lists_every_rule(tmp_path):
    listed = re.findall(
        r"(?m)^\| `([a-z-]+)` \| (?:error|warning)", (ROOT / "docs/unity.md").read_text()
    )
    (tmp_path / "registry.toml").touch()
    assert sorted(listed) == sorted(audit(tmp_path).rules)


@given(st.text("abc:@/%!$&'+=", max_size=8), st.sampled_from(["https", "git+https", "ssh"]))
def test_any_password_is_found_and_removed(junk, scheme):
    url = f"{scheme}://ci:x{junk.replace('@', '%40')}y@host.example/a.git?path=/b#v1"
    assert exposure(url) == "error"
    assert public(url) == f"{scheme}://host.example/a.git?path=/b#v1"


@pytest.mark.parametrize(
    "url",
    [
        "ssh://git@host.example/a.git",
        "https://acme@host.example/acme/a.git#v1",
        "https://host.example:8443/a.git#kit@1.0.0",
        "https://host.example:8443/npm/@acme",
    ],
)
def test_an_at_sign_is_not_always_a_credential(url):
    assert (exposure(url), public(url)) == (None, url)
