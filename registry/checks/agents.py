"""The steps by which ``check`` starts from a Unity project's agents, and not only the manifest."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from registry.checks.model_faults import with_faults
from registry.checks.models import Subjects
from registry.checks.static import ORACLE, is_static
from registry.checks.subjects import ModelSubject
from registry.hooks.backends import StaticBackend
from registry.hooks.loading import installed
from registry.mlagents.prefabs.agents import Agent
from registry.mlagents.prefabs.fitting import fit_agents
from registry.mlagents.survey import Survey, Unusable, survey_project
from registry.mlagents.training import demo_findings, sensor_findings
from registry.packages.unity.assets import asset_folders, find_assets
from registry.project.model_check import ModelCheck, backend_name
from registry.project.project import Project
from registry.results.result import Result
from registry.support.findings import Finding
from registry.support.paths import relative_path, shown_path


class AgentGate:
    """Adds one Unity project's agents to a check: first their models, and then their verdicts."""

    def __init__(self, root: Path, project: Project, listed: Sequence[ModelCheck]) -> None:
        self._project = project
        self._listed = {Path(check.path).resolve() for check in listed}
        self._survey = survey = survey_project(Path(shown_path(root)), self._listed)
        self._users = {path.resolve(): agents for path, agents in survey.models.items()}
        self._backend = _locked_backend(survey)
        self._findings: list[Finding] = []

    def add_models(self, checks: Sequence[ModelCheck], given: Sequence[str]) -> list[ModelCheck]:
        """Return the checks with the agents' models added, and without those that cannot open.

        ``given`` holds the command line's targets, if it has any.
        """
        unusable = {model.subject.resolve() for model in self._survey.unusable}
        kept = []
        for check in checks:
            path = Path(check.path).resolve()
            if path in self._users and not given:
                kept.append(replace(check, backends=self._with_locked(check.backends)))
            elif path in unusable and all(map(is_static, check.backends or self._project.targets)):
                continue  # Its agents' findings say what is wrong with it.
            elif path.exists() or not path.is_relative_to(self._survey.root.resolve()):
                kept.append(check)
            else:  # Saying so as a finding lets the agents that miss it be named too.
                message, fix = "the manifest lists it, and it is not there", "Remove that entry."
                finding = Finding("missing-path", "error", check.subject, None, message, fix)
                self._findings.append(finding)
        listed = {Path(check.path).resolve() for check in checks}
        for check in self.unlisted_models(given):
            path = Path(check.path).resolve()
            if path not in listed:
                kept.append(check)
                name = self._users[path][0].name
                message = f"the manifest does not list it, but the agent {name!r} uses it"
                fix = "`registry init` adds it, with its demo."
                note = Finding("unlisted-model", "note", check.subject, None, message, fix)
                self._findings.append(note)
        return kept

    def unlisted_models(self, given: Sequence[str] = ()) -> list[ModelCheck]:
        """Return the agents' models that the manifest lacks. One that none needs is not run."""
        checks = []
        for path, agents in self._survey.models.items():
            targets = list(given) or self._with_locked(())
            if _excuse(agents):
                targets = list(filter(is_static, targets))
            if path.resolve() not in self._listed and (targets or not _excuse(agents)):
                checks.append(self._unlisted(path, targets))
        return checks

    def unreadable_models(self) -> list[ModelCheck]:
        """Return the unlisted ONNX files that an agent needs, and that are missing or damaged."""
        paths = []
        for model in self._survey.unusable:
            is_onnx = model.subject.suffix.lower() == ".onnx"
            if is_onnx and not model.excuse and model.subject.resolve() not in self._listed:
                paths.append(model.subject)
        return [self._unlisted(path, self._with_locked(())) for path in dict.fromkeys(paths)]

    def judge(
        self, subjects: Subjects, results: Sequence[Result], findings: Sequence[Finding]
    ) -> tuple[list[Result], list[Finding]]:
        """Return the models' results and findings as their agents change them."""
        survey, results, findings = self._survey, list(results), list(findings)
        for subject, releases in subjects.items():
            agents = self._users.get(Path(subject.check.path).resolve())
            if not agents:
                continue
            fit = fit_agents(subject.contract, Path(subject.check.path), agents)
            findings += fit
            places = [n for n, result in enumerate(results) if result.subject == subject.name]
            judged = with_faults([results[place] for place in places], fit)
            excuse = _excuse(agents)
            if excuse and not releases:
                judged = [_excused(result, excuse) for result in judged]
                findings = [_softened(finding, subject, excuse) for finding in findings]
            for place, result in zip(places, judged, strict=True):
                results[place] = result

        results += self._unusable_results()
        findings += [model.finding for model in survey.unusable]
        findings += [*self._findings, *survey.findings, *sensor_findings(survey)]
        outdated = list(demo_findings(survey, self._demos_with_images(subjects)))
        refused = {Path(finding.file).resolve() for finding in outdated}
        for finding in list(findings):
            if finding.rule == "demo-fits" and Path(finding.file).resolve() in refused:
                findings.remove(finding)
        return results, _distinct(findings + outdated)

    def _with_locked(self, targets: Sequence[str]) -> list[str]:
        """Add the inference package that really runs the agents, if no target names it."""
        targets = list(targets or self._project.targets)
        if self._backend and self._backend.name not in map(backend_name, targets):
            targets.append(self._backend.name)
        return targets

    def _unlisted(self, path: Path, targets: list[str]) -> ModelCheck:
        name = relative_path(path.resolve(), self._project.root)
        return ModelCheck(path, backends=targets, name=name)

    def _unusable_results(self) -> list[Result]:
        """Give each model that could not be opened a place in the table, with its worst verdict."""
        worst: dict[Path, Unusable] = {}
        for model in self._survey.unusable:
            is_news = model.subject not in worst or worst[model.subject].excuse
            if is_news and not (model.is_unchecked and model.excuse):
                worst[model.subject] = model
        name, version, options = "unity", "unknown", {}
        if self._backend:
            name, version = self._backend.name, self._survey.versions[self._backend.distribution]
            options = self._backend.configure(self._project.options(name))
        results = []
        for path, model in worst.items():
            result = Result(
                backend=name,
                version=version,
                subject=relative_path(path.resolve(), self._project.root),
                kind="model",
                verdict="unavailable" if model.is_unchecked else "load-error",
                message=f"static check: {model.finding.message}",
                oracle=ORACLE,
                static=True,
                options=options,
            )
            results.append(_excused(result, model.excuse) if model.excuse else result)
        return results

    def _demos_with_images(self, subjects: Iterable[ModelSubject]) -> list[Path]:
        """List the demos, unless no agent or policy has images: opening one is not free."""
        has_images = any(agent.images for agent in self._survey.agents)
        demos = []
        for subject in subjects:
            path = Path(subject.check.path).resolve()
            if subject.contract and path.is_relative_to(self._survey.root.resolve()):
                shapes = subject.contract.observations.values()
                has_images |= any(len(shape) == 3 for shape in shapes)
                demos += [Path(subject.check.demo)] if subject.check.demo else []
        return [*demos, *find_assets(self._survey.root / "Assets", ".demo")] if has_images else []


def agent_files(root: Path) -> Iterator[Path]:
    """Yield the folders and files that decide which models a Unity project's agents use."""
    for folder, names in asset_folders(root):
        yield folder
        for name in names:
            if name.lower().endswith((".prefab", ".unity", ".onnx", ".onnx.meta")):
                yield folder / name


def _locked_backend(survey: Survey) -> StaticBackend | None:
    """Return the backend that runs the project's agents, if the lock gives its version."""
    package = survey.engine.package if survey.engine else None
    for backend in installed().static_backends.values():
        if backend.distribution == package and package in survey.versions:
            return backend
    return None


def _excuse(agents: Collection[Agent]) -> str | None:
    """Say why none of a model's agents needs it, or return None if one does."""
    excuses = [agent.excuse for agent in agents]
    return excuses[0] if all(excuses) else None


def _excused(result: Result, excuse: str) -> Result:
    if result.status != "failed":
        return result
    reason = result.message.removeprefix("static check: ")
    if excuse not in reason:
        reason += f", but {excuse}"
    return replace(result, expected=True, reason=reason)


def _softened(finding: Finding, subject: ModelSubject, excuse: str) -> Finding:
    if finding.severity != "error" or finding not in subject.findings:
        return finding
    message = f"{finding.message}; no agent needs the model, since {excuse}"
    return replace(finding, severity="warning", message=message)


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    """Drop repeats: a model's ``prefab`` finds the same agents, and scenes hold many copies."""
    distinct: dict[tuple[str, Path, str], Finding] = {}
    for finding in findings:
        distinct.setdefault((finding.rule, Path(finding.file).resolve(), finding.message), finding)
    return list(distinct.values())
