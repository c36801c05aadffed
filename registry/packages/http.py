"""Every network request goes through here: credentials, certificates, retries and the cache."""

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

import httpx
from socksio import SOCKSError

from registry import __version__
from registry.errors import InputError, UnavailableError, describe
from registry.packages.credentials import (
    basic_authorization,
    lone_user,
    netrc_credentials,
    stored_authorization,
)
from registry.packages.network import configured_network
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.sealed import read_sealed, write_sealed
from registry.support.urls import is_http, redact, url_credentials, without_credentials

PAGE_LIMIT = 64 * 2**20
ATTEMPTS = 5
"""The waits between them add up to 4.5 s."""
_ATTEMPTS_AFTER_SILENCE = 3
LONGEST_WAIT = 30.0
_FIRST_WAIT = 0.3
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


class ForbiddenError(AuthenticationError):
    """The server answered 403 to a request without credentials, as S3 does for a missing page."""


class LoopError(UnavailableError):
    """The server knew the request's ``Via`` header for its own."""


class _TransientError(Exception):
    def __init__(self, cause: str, wait: float | None = None, attempts: int = ATTEMPTS) -> None:
        super().__init__(cause)
        self.wait, self.attempts = wait, attempts


class _Transport(httpx.BaseTransport):
    """Gives each request, a redirected one too, the proxy, TLS and credentials for its own host."""

    def __init__(self, authorities: Path | None) -> None:
        self._network, self._authorities = configured_network(), authorities
        self._lock = threading.Lock()
        self._pools: dict[tuple[str | None, bool], httpx.HTTPTransport] = {}
        self._stored: dict[tuple[str, bytes, str | None], str | None] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        url = str(request.url)
        given = request.headers.get("Authorization")
        user = lone_user(given) if given else None
        if given and not user:
            return self._pool(url).handle_request(request)

        key = request.url.scheme, request.url.netloc, user
        found = None if given else netrc_credentials(url)
        known = basic_authorization(*found) if found else self._stored.get(key)
        if known:
            request.headers["Authorization"] = known
        response = self._pool(url).handle_request(request)
        # Some servers answer 404 to those who have not logged in.
        if known or response.status_code not in (401, 403, 404):
            return response
        with self._lock:
            if key not in self._stored:
                keyring = self._network.uses_keyring
                self._stored[key] = stored_authorization(url, user, keyring=keyring)
        stored = self._stored[key]
        if stored is None:
            return response
        response.close()
        request.headers["Authorization"] = stored
        return self._pool(url).handle_request(request)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    def _pool(self, url: str) -> httpx.HTTPTransport:
        proxy, verify = self._network.proxy_for(url), not self._network.is_insecure(url)
        with self._lock:
            if (proxy, verify) not in self._pools:
                context = self._network.tls_context(self._authorities, verify=verify)
                try:
                    self._pools[proxy, verify] = httpx.HTTPTransport(verify=context, proxy=proxy)
                except (ValueError, httpx.InvalidURL):
                    # The error's text may quote a part of the password.
                    raise InputError(
                        "the proxy settings are unusable",
                        hint="Give an http, https or socks5 address; percent-encode any password.",
                    ) from None
            return self._pools[proxy, verify]


class Client:
    """Safe to share between threads. Failures are ``UnavailableError``, free of credentials.

    Credentials come from the URL, else ``authorization`` (a header's value), and do not follow a
    redirect to another host. Without any, or without a password, they are looked up as uv does.
    ``authorities`` is a PEM file of more CAs to trust.
    """

    def __init__(
        self, *, offline: bool = False, via: str | None = None, authorities: Path | None = None
    ) -> None:
        self.offline = offline
        self._authorities = authorities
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

    def get(
        self,
        url: str,
        *,
        accept: str,
        authorization: str | None = None,
        check: Callable[[Page], object] = lambda page: None,
    ) -> Page | None:
        """Fetch a page and keep a copy for offline use. None means that there is no such page.

        ``check`` raises for a reply that is not such a page. Only a good page replaces a good copy.
        """
        copy = cache_folder("http") / digest(without_credentials(url), accept)
        if self.offline:
            return _read_copy(copy, url)

        def read(response: httpx.Response) -> Page:
            deadline = time.monotonic() + 4 * self._timeout
            body = b"".join(_limited(response.iter_bytes(), url, PAGE_LIMIT, deadline))
            content_type = response.headers.get("content-type", "").partition(";")[0]
            return Page(without_credentials(str(response.url)), content_type.strip().lower(), body)

        try:
            page = self._request("GET", url, {"Accept": accept}, authorization, read)
        except ForbiddenError:
            _keep_absence(copy)
            raise
        if page:
            check(page)
            write_sealed(copy, [redact(page.url), page.content_type, page.body])
        else:
            _keep_absence(copy)
        return page

    def download(
        self, url: str, file: BinaryIO, *, limit: int, authorization: str | None = None
    ) -> bool:
        """Stream a file of at most ``limit`` bytes. False means that there is no such file."""

        def save(response: httpx.Response) -> bool:
            file.seek(0)
            file.truncate()
            # Some servers label a .tar.gz as gzip-encoded. Its hash is that of the bytes as sent.
            file.writelines(_limited(response.iter_raw(), url, limit))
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
        credentials = url_credentials(url)
        if credentials:
            authorization = basic_authorization(*credentials)
        if authorization:
            headers = {**headers, "Authorization": authorization}
        attempt = 1
        while True:
            try:
                return self._attempt(method, without_credentials(url), headers, consume)
            except _TransientError as error:
                wait = _FIRST_WAIT * 2 ** (attempt - 1) if error.wait is None else error.wait
                if attempt >= error.attempts or wait > LONGEST_WAIT:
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
            cause = f"no answer within {self._timeout:g} s"
            raise _TransientError(cause, attempts=_ATTEMPTS_AFTER_SILENCE) from None
        except (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ProxyError) as error:
            attempts = 1 if "CERTIFICATE_VERIFY_FAILED" in str(error) else ATTEMPTS
            raise _TransientError(str(error) or type(error).__name__, attempts=attempts) from None
        except (httpx.LocalProtocolError, UnicodeEncodeError):
            # Their text would quote the offending header.
            raise InputError(f"the credentials for {redact(url)} are not valid in HTTP") from None
        except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError, SOCKSError) as error:
            raise UnavailableError(redact(f"cannot fetch {url} ({describe(error)})")) from None

    def _connect(self) -> httpx.Client:
        with self._connecting:
            if self._session is None:
                self._session = httpx.Client(
                    transport=_Transport(self._authorities),
                    trust_env=False,
                    follow_redirects=True,
                    timeout=self._timeout,
                    headers=self._headers,
                )
            return self._session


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
        refusal = AuthenticationError if sent or response.status_code == 401 else ForbiddenError
        raise refusal(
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


def _limited(
    chunks: Iterator[bytes], url: str, limit: int, deadline: float | None = None
) -> Iterator[bytes]:
    url, received = redact(url), 0
    for chunk in chunks:
        received += len(chunk)
        if received > limit:
            raise UnavailableError(f"{url} is larger than the limit of {limit // 2**20} MiB")
        if deadline is not None and time.monotonic() > deadline:
            raise UnreachableError(f"{url} is answering too slowly")
        yield chunk


def _keep_absence(copy: Path) -> None:
    if read_sealed(copy) is None:
        write_sealed(copy, [])


def _read_copy(path: Path, url: str) -> Page | None:
    if (fields := read_sealed(path)) is None:
        raise _not_cached(url)
    return Page(*fields) if fields else None


def _not_cached(url: str) -> UnavailableError:
    return UnavailableError(
        f"{redact(url)} is not in the cache", hint="Run once without --offline to fill it."
    )
