"""The front page: the matrix that ``registry report`` saves, and how to install from here."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from markupsafe import Markup

from registry.checks.history import History
from registry.checks.portable import PathHider, rerun_from_root
from registry.checks.report import Matrix, build_matrix
from registry.errors import RegistryError
from registry.packages.unity.plugin import find_unity_project
from registry.project.lock import DEFAULT_INDEX
from registry.project.model_check import manifest_checks
from registry.project.project import Project
from registry.reports.grid import distribution_of
from registry.reports.html import html_report, templates_in
from registry.reports.results_text import ran_with
from registry.results.merging import as_stale, is_experiment, merge
from registry.server.pages import Overview, Overviews
from registry.server.sharing import Recent
from registry.server.simple import Body
from registry.server.state import State
from registry.server.watching import identical

# An index that hangs must not make an open page think that the server is gone.
_PATIENCE_SECONDS = 5.0
_NOT_SERVING = "Until that is mended, this server offers no release of any backend."


class FrontPage:
    """Keeps the page for as long as nothing that it shows has changed."""

    def __init__(self, state: State, overviews: Overviews) -> None:
        self._state, self._overviews = state, overviews
        self._sources: Sequence[object] = ()
        self._pages = Recent[asyncio.Future[Body]](most=8)

    async def page(self, origin: str, has_token: bool) -> tuple[Body, bool]:
        """Return the page, and whether the project can be read, so that backends are served."""
        overview, history, error = None, None, ""
        try:
            overview = await self._overviews.current(_PATIENCE_SECONDS)
        except RegistryError as failure:
            error = str(failure)
        try:
            history = await self._state.history(overview.evidence if overview else None)
        except RegistryError as failure:
            overview, error = None, str(failure)

        if not identical([overview, history], self._sources):
            self._sources = overview, history
            self._pages.clear()
        key = origin, has_token, error
        if key not in self._pages:
            project = self._state.last_rules.project
            work = asyncio.to_thread(_render, project, history, overview, *key)
            self._pages[key] = asyncio.ensure_future(work)
        return await asyncio.shield(self._pages[key]), overview is not None


def _render(
    project: Project,
    history: History | None,
    overview: Overview | None,
    origin: str,
    has_token: bool,
    error: str,
) -> Body:
    if history and overview:
        setup = _setup(overview, origin, has_token)
        return Body(html_report(_served_matrix(history, overview), setup=setup, is_live=True))
    matrix = build_matrix(history or History([], []), project, lambda backend: None)
    cause = PathHider(project.root).text(f"The project cannot be read: {error}")
    problems = [*(matrix.problems or [cause]), _NOT_SERVING]
    return Body(html_report(replace(matrix, problems=problems), is_live=True))


def _served_matrix(history: History, overview: Overview) -> Matrix:
    """Add what only the server knows: which wheels the index has now, and which it offers."""
    project = overview.evidence.rules.project
    results = []
    for result in history.results:
        is_stale = overview.is_replaced(result) and not is_experiment(result)
        results.append(as_stale(result) if is_stale else result)
    # A failure with one wheel counts while the index has it, even if another has passed since.
    results = merge(
        results + [rerun_from_root(result, project.root) for result in overview.failures]
    )
    past = [result for result in history.past if not overview.is_replaced(result)]
    matrix = build_matrix(
        replace(history, results=results, past=past),
        project,
        lambda backend: overview.known(backend) if overview.entries.get(backend) else None,
    )

    facts = overview.releases()
    verified = set()
    for release in facts["releases"]:
        if release["status"] == "verified":
            verified.add((release["backend"], release["version"]))
    for answer in matrix.answers:
        is_listed = answer.newest and overview.entries.get(answer.backend)
        if is_listed and (answer.backend, answer.newest) not in verified:
            answer.notes.append(
                "This server's index does not offer it until it has passed all of `registry check`."
            )
    outages = [
        f"The index gave no answer for {distribution_of(backend)}, so this server offers none of "
        "its releases for now. The results below still stand."
        for backend in facts["unreachable"]
    ]
    return replace(matrix, problems=[*matrix.problems, *outages])


def _setup(overview: Overview, origin: str, has_token: bool) -> Markup:
    project, facts = overview.evidence.rules.project, overview.releases()
    # Not the prefix that they share, which would take other registries' packages too.
    scoped = {"name": project.root.name, "url": f"{origin}/upm", "scopes": list(facts["unity"])}
    places = [project.root, *(check.path for check in manifest_checks(project))]
    options = {}
    for backend in overview.entries:
        options[distribution_of(backend)] = ran_with(backend, project.options(backend))
    template = templates_in(Path(__file__).with_name("templates")).get_template("setup.html.jinja")
    text = template.render(
        **facts,
        origin=origin,
        names_default=DEFAULT_INDEX in project.addresses,
        login=origin.replace("://", "://token:TOKEN@") if has_token else origin,
        constraints=overview.constraints,
        options=PathHider(project.root).within(options),
        uses_unity=bool(facts["unity"]) or any(map(find_unity_project, places)),
        scoped=json.dumps(scoped),
    )
    return Markup(text)
