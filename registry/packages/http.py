"""Every network request goes through here: credentials, certificates, retries and the cache."""

import base64
import netrc
import os
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import BinaryIO, Self, TypeVar
from urllib.parse import urlsplit

import httpx

from registry import __version__
from registry.errors import InputError, UnavailableError, describe
from registry.packages.certificates import certificate_bundle
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.sealed import read_sealed, write_sealed
from registry.support.urls import is_http, redact, url_credentials, without_credentials

PAGE_LIMIT = 64 * 2**20
ATTEMPTS = 3
LONGEST_WAIT = 30.0
_FIRST_WAIT = 0.2
_TRANSIENT = frozenset({408, 425, 429, 500, 502, 503, 504})
_ABSENT = frozenset({404, 410})
_T = TypeVar("_T")


@dataclass(frozen=True)
class Page:
    url: str
    """Where the page was found, after redirects."""
    content_type: str
    body: bytes


class UnreachableError(UnavailableError):
    """The server gave no answer in the time and tries allowed."""


class AuthenticationError(UnavailableError):
    """The server wants credentials, or other ones."""


class LoopError(UnavailableError):
    """The server knew the request's ``Via`` header for its own."""


class _TransientError(Exception):
    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait


class Client:
    """Safe to share between threads. Failures are ``UnavailableError``, free of credentials.

    Credentials come from the URL, else ``authorization`` (a header's value), else netrc, and do
    not follow a redirect to another host.
    """

    def __init__(self, *, offline: bool = False, via: str | None = None) -> None:
        self.offline = offline
        self._headers = {"User-Agent": f"backend-registry/{__version__}"}
        if via:
            self._headers["Via"] = via
        self._timeout = _timeout()
        self._connecting = threading.Lock()
        self._session: httpx.Client | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._session is not None:
            self._session.close()

    def get(self, url: str, *, accept: str, authorization: str | None = None) -> Page | None:
        """Fetch a page and keep a copy for offline use. None means that there is no such page."""
        copy = cache_folder("http") / digest(without_credentials(url), accept)
        if self.offline:
            return _read_copy(copy, url)

        def read(response: httpx.Response) -> Page:
            deadline = time.monotonic() + 4 * self._timeout
            body = b"".join(_chunks(response, PAGE_LIMIT, deadline))
            content_type = response.headers.get("content-type", "").partition(";")[0]
            return Page(without_credentials(str(response.url)), content_type.strip().lower(), body)

        page = self._request("GET", url, {"Accept": accept}, authorization, read)
        write_sealed(copy, [redact(page.url), page.content_type, page.body] if page else [])
        return page

    def download(
        self, url: str, file: BinaryIO, *, limit: int, authorization: str | None = None
    ) -> bool:
        """Stream a file of at most ``limit`` bytes. False means that there is no such file."""

        def save(response: httpx.Response) -> bool:
            file.seek(0)
            file.truncate()
            file.writelines(_chunks(response, limit))
            return True

        headers = {"Accept-Encoding": "identity"}
        return bool(self._request("GET", url, headers, authorization, save))

    def size(self, url: str, *, authorization: str | None = None) -> int | None:
        """A file's size in bytes, if the server says."""
        length = self._request(
            "HEAD", url, {}, authorization, lambda reply: reply.headers.get("content-length")
        )
        return int(length) if length and length.isdecimal() else None

    def _request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        authorization: str | None,
        consume: Callable[[httpx.Response], _T],
    ) -> _T | None:
        if not is_http(url):
            raise InputError(f"{redact(url)!r} is not an http or https address")
        if self.offline:
            raise _not_cached(url)
        if value := _authorization(url, authorization):
            headers = {**headers, "Authorization": value}
        attempt = 1
        while True:
            try:
                return self._attempt(method, without_credentials(url), headers, consume)
            except _TransientError as error:
                wait = _FIRST_WAIT * 2 ** (attempt - 1) if error.wait is None else error.wait
                if attempt == ATTEMPTS or wait > LONGEST_WAIT:
                    raise UnreachableError(
                        redact(f"cannot fetch {url} ({error})"),
                        hint="Check the address and the network, or use --offline.",
                    ) from None
            time.sleep(wait)
            attempt += 1

    def _attempt(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        consume: Callable[[httpx.Response], _T],
    ) -> _T | None:
        try:
            with self._connect().stream(method, url, headers=headers) as response:
                if response.status_code in _ABSENT:
                    return None
                _check_status(response, url)
                return consume(response)
        except httpx.TimeoutException:
            raise _TransientError(f"no answer within {self._timeout:g} s") from None
        except (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ProxyError) as error:
            raise _TransientError(str(error) or type(error).__name__) from None
        except (httpx.LocalProtocolError, UnicodeEncodeError):
            # Their text would quote the offending header.
            raise InputError(f"the credentials for {redact(url)} are not valid in HTTP") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise UnavailableError(redact(f"cannot fetch {url} ({describe(error)})")) from None

    def _connect(self) -> httpx.Client:
        with self._connecting:
            if self._session is None:
                try:
                    self._session = httpx.Client(
                        verify=_tls_context(),
                        follow_redirects=True,
                        timeout=self._timeout,
                        headers=self._headers,
                    )
                except (ImportError, ValueError, httpx.InvalidURL) as error:
                    raise InputError(redact(f"the proxy settings are unusable: {error}")) from None
            return self._session


def basic_authorization(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def _authorization(url: str, given: str | None) -> str | None:
    if credentials := url_credentials(url):
        return basic_authorization(*credentials)
    if given:
        return given
    for path in [os.environ["NETRC"]] if "NETRC" in os.environ else ["~/.netrc", "~/_netrc"]:
        with suppress(OSError, UnicodeError, netrc.NetrcParseError):
            entries = netrc.netrc(Path(path).expanduser())
            if entry := entries.authenticators(urlsplit(url).hostname or ""):
                return basic_authorization(entry[0], entry[2])
    return None


def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    bundle = certificate_bundle()
    if bundle is None:
        import certifi

        bundle = certifi.where()
    try:
        context.load_verify_locations(**{"capath" if Path(bundle).is_dir() else "cafile": bundle})
    except OSError as error:
        raise InputError(f"not a usable CA bundle: {error.strerror}", file=bundle) from error
    return context


def _timeout() -> float:
    text = os.environ.get("REGISTRY_HTTP_TIMEOUT", "15")
    with suppress(ValueError):
        if 0 < float(text) <= 86400:
            return float(text)
    raise InputError(f"REGISTRY_HTTP_TIMEOUT is {text!r}; it must be a number of seconds")


def _check_status(response: httpx.Response, url: str) -> None:
    status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
    if response.status_code in _TRANSIENT:
        raise _TransientError(status, _retry_after(response.headers.get("retry-after")))
    if response.status_code in (401, 403):
        sent = "Authorization" in response.request.headers
        raise AuthenticationError(
            f"{redact(url)} answered {status}",
            hint="The credentials were refused." if sent else "It needs credentials.",
        )
    if not response.is_success:
        kind = LoopError if response.status_code == httpx.codes.LOOP_DETECTED else UnavailableError
        raise kind(f"{redact(url)} answered {status}")


def _retry_after(header: str | None) -> float | None:
    if header is None:
        return None
    if header.strip().isdecimal():
        return float(header)
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def _chunks(response: httpx.Response, limit: int, deadline: float | None = None) -> Iterator[bytes]:
    url = redact(str(response.url))
    received = 0
    for chunk in response.iter_bytes():
        received += len(chunk)
        if received > limit:
            raise UnavailableError(f"{url} is larger than the limit of {limit // 2**20} MiB")
        if deadline is not None and time.monotonic() > deadline:
            raise UnreachableError(f"{url} is answering too slowly")
        yield chunk


def _read_copy(path: Path, url: str) -> Page | None:
    if (fields := read_sealed(path)) is None:
        raise _not_cached(url)
    return Page(*fields) if fields else None


def _not_cached(url: str) -> UnavailableError:
    return UnavailableError(
        f"{redact(url)} is not in the cache", hint="Run once without --offline to fill it."
    )
