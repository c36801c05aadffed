"""The server's addresses."""

import json
import re
from collections.abc import Mapping
from typing import Any

from packaging.utils import canonicalize_name
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from registry.checks.portable import PathHider
from registry.errors import RegistryError
from registry.results.result import SCHEMA, json_entry
from registry.server import upm
from registry.server.catalog import Catalog, Entry
from registry.server.files import FileCache
from registry.server.front_page import FrontPage
from registry.server.guard import HEALTH
from registry.server.local_packages import Item
from registry.server.pages import Overviews
from registry.server.sharing import Recent
from registry.server.simple import Body, Listing, negotiate, root_page
from registry.server.upstream import UpstreamError

_NAME = re.compile(r"[a-z0-9]([a-z0-9._-]{0,200}[a-z0-9])?", re.ASCII | re.IGNORECASE)
_JSON = "application/json"


def application(catalog: Catalog, files: FileCache) -> Starlette:
    unity, site = _Unity(catalog, files), _Site(catalog)
    routes = [
        Route("/upm/{name}", unity.packument),
        *_Python(catalog, files, verified=True).routes("/verified"),
        *_Python(catalog, files, verified=False).routes(""),
        Route("/upm/{name}/-/{filename}", unity.tarball),
        Route("/upm/-/v1/search", unity.search),
        Route("/upm/-/all", unity.everything),
        Route("/upm/-/ping", unity.ping),
        Route("/upm/{name}/{version}", unity.release),
        Route("/upm/", unity.ping),
        Route("/", site.page),
        Route("/constraints.txt", site.constraints),
        Route("/api/releases", site.releases),
        Route("/api/results", site.results),
        Route(HEALTH, site.health),
    ]
    return Starlette(routes=routes, exception_handlers={RegistryError: site.failure})


class _Python:
    def __init__(self, catalog: Catalog, files: FileCache, *, verified: bool) -> None:
        self._catalog, self._files, self._verified = catalog, files, verified

    def routes(self, prefix: str) -> list[Route]:
        return [
            Route(f"{prefix}/simple/{{name}}/", self.page),
            Route(f"{prefix}/files/{{name}}/{{filename}}", self.file),
            Route(f"{prefix}/simple/{{name}}", self.redirect),
            Route(f"{prefix}/simple/", self.root),
        ]

    async def root(self, request: Request) -> Response:
        media_type, names = _media_type(request), await self._catalog.names(verified=self._verified)
        return _send(request, root_page(names, media_type), media_type)

    async def redirect(self, request: Request) -> Response:
        return RedirectResponse(f"{_project(request)}/", 301)

    async def page(self, request: Request) -> Response:
        media_type = _media_type(request)
        listing = self._listing(await self._catalog.entry(_project(request)))
        return _send(request, listing.page(media_type), media_type)

    async def file(self, request: Request) -> Response:
        """The address is only ever a key into the project's page as it stands now."""
        entry = await self._catalog.entry(_project(request))
        filename = request.path_params["filename"]
        is_metadata = filename.endswith(".whl.metadata")
        if is_metadata:
            filename = filename.removesuffix(".metadata")
        file = self._listing(entry).by_filename.get(filename)
        if file is None:
            raise HTTPException(404)
        if is_metadata:
            return Response(await self._files.metadata(file, entry.index), media_type="text/plain")
        return await self._files.response(request, file, entry.index)

    def _listing(self, entry: Entry) -> Listing:
        listing = entry.verified if self._verified else entry.everything
        if listing is None:
            raise HTTPException(404)
        return listing


class _Unity:
    def __init__(self, catalog: Catalog, files: FileCache) -> None:
        self._stock, self._files = catalog.stock, files
        self._packuments = Recent[tuple[list[Item], Body]]()

    async def packument(self, request: Request) -> Response:
        items, origin = await self._items(request), _origin(request)
        key = items[0].name, origin
        kept = self._packuments.get(key)
        if kept is None or kept[0] is not items:
            body = Body(json.dumps(upm.packument(items, f"{origin}/upm")))
            kept = self._packuments[key] = items, body
        return _send(request, kept[1], _JSON)

    async def release(self, request: Request) -> Response:
        document = upm.packument(await self._items(request), f"{_origin(request)}/upm")
        asked = request.path_params["version"]
        if found := document["versions"].get(document["dist-tags"].get(asked, asked)):
            return _json(found)
        raise HTTPException(404)

    async def tarball(self, request: Request) -> Response:
        for item in await self._items(request):
            if item.file.filename == request.path_params["filename"]:
                return await self._files.response(request, item.file)
        raise HTTPException(404)

    async def search(self, request: Request) -> Response:
        query = request.query_params
        numbers = query.get("from", "0"), query.get("size", "20")
        if not all(re.fullmatch(r"[0-9]{1,9}", number) for number in numbers):
            raise HTTPException(400, "from and size must be whole numbers")
        packages = (await self._stock.get()).unity
        return _json(upm.search(packages, query.get("text", ""), *map(int, numbers)))

    async def everything(self, _: Request) -> Response:
        return _json(upm.everything((await self._stock.get()).unity))

    async def ping(self, _: Request) -> Response:
        return _json({})

    async def _items(self, request: Request) -> list[Item]:
        name = request.path_params["name"]
        if items := (await self._stock.get(topic=name)).unity.get(name):
            return items
        raise HTTPException(404)


class _Site:
    def __init__(self, catalog: Catalog) -> None:
        self._state, self._overviews = catalog.state, Overviews(catalog)
        self._front = FrontPage(catalog.state, self._overviews)

    async def page(self, request: Request) -> Response:
        has_token = "authorization" in request.headers
        body, is_serving = await self._front.page(_origin(request), has_token)
        return _send(request, body, "text/html", 200 if is_serving else 503)

    async def constraints(self, _: Request) -> Response:
        return PlainTextResponse((await self._overviews.current()).constraints)

    async def releases(self, _: Request) -> Response:
        return _api((await self._overviews.current()).releases())

    async def results(self, _: Request) -> Response:
        overview = await self._overviews.current()
        results = [json_entry(result) for result in overview.results]
        return _api({"results": results, "safe": overview.safe})

    async def health(self, _: Request) -> Response:
        """It needs no token, so it gives no cause."""
        try:
            await self._state.evidence()
        except RegistryError:
            return _api({"status": "unreadable"}, 503)
        return _api({"status": "ok"})

    async def failure(self, _: Request, error: Exception) -> Response:
        if isinstance(error, UpstreamError):
            return PlainTextResponse(f"{error}\n", 502)
        cause = PathHider(self._state.last_rules.project.root).text(str(error))
        return PlainTextResponse(Body(f"The project cannot be read: {cause}\n").content, 503)


def _project(request: Request) -> str:
    name = request.path_params["name"]
    if not _NAME.fullmatch(name):
        raise HTTPException(404)
    return canonicalize_name(name)


def _media_type(request: Request) -> str:
    if media_type := negotiate(request.headers.get("accept", "")):
        return media_type
    raise HTTPException(406)


def _origin(request: Request) -> str:
    """The guard has seen to it that Host is a plain name and port."""
    return f"{request.scope['scheme']}://{request.headers['host']}"


def _send(request: Request, body: Body, media_type: str, status: int = 200) -> Response:
    headers = {"ETag": body.etag, "Vary": "Accept"}
    # It may be a list, and a proxy that compresses marks a tag as weak.
    if body.etag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body.content, status, headers=headers, media_type=media_type)


def _json(document: Mapping[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(document), status, media_type=_JSON)


def _api(fields: Mapping[str, Any], status: int = 200) -> Response:
    return _json({"schema": SCHEMA, **fields}, status)
