"""Makes one authenticated HTTP request to an API server, and turns every failure into a one-line error."""

import asyncio
import contextlib
import os
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError
from yarl import URL

from taintwise import __version__
from taintwise.kube.config.credentials import Credential, Credentials
from taintwise.kube.config.kubeconfig import SOCKS_SCHEMES, ClientConfig
from taintwise.kube.errors import NotLeaderError, api_error
from taintwise.model.errors import ClusterError

JSON = "application/json"
CONNECT_TIMEOUT = 10.0
_SOCKS_ERRORS = (ProxyError, ProxyConnectionError, ProxyTimeoutError, asyncio.IncompleteReadError)


class HttpRequest(NamedTuple):
    """One request to the API server. Query parameters with an empty value are not sent."""

    method: str
    path: str
    params: Mapping[str, str | int | None] | None = None
    body: bytes | None = None
    content_type: str = JSON
    accept: str = JSON


class Transport:
    """The HTTP session for one API server, with its proxy and credentials. `Client` adds rate limits and retries."""

    def __init__(self, target: ClientConfig) -> None:
        self._target = target
        self._credentials = Credentials(target)
        socks = target.proxy if target.proxy and target.proxy.scheme in SOCKS_SCHEMES else None
        self._http_proxy = None if socks else target.proxy
        self._session = aiohttp.ClientSession(
            connector=_socks_connector(socks) if socks else aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"taintwise/{__version__}"},
            read_bufsize=1 << 20,
        )

    async def close(self) -> None:
        await self._session.close()

    @contextlib.asynccontextmanager
    async def open(
        self, request: HttpRequest, silence: float, allowed: Callable[[], bool] | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send the request, and yield its response. An error status raises `ApiError`.

        The request fails if no byte arrives for `silence` seconds. `allowed` is called just before sending, because
        getting a credential can take a long time. If it returns false, this raises `NotLeaderError`.
        """
        # After a 401, try once more with a new credential, if the credential can be renewed.
        attempts = 2 if self._credentials.renewable else 1
        try:
            for attempt in range(1, attempts + 1):
                credential = await self._credentials.current()
                if allowed and not allowed():
                    raise NotLeaderError("this process is not the leader, so it may not write")
                async with await self._send(request, credential, silence) as response:
                    if response.status < HTTPStatus.MULTIPLE_CHOICES:
                        yield response
                        return
                    if response.status == HTTPStatus.UNAUTHORIZED and attempt < attempts:
                        self._credentials.reject(credential)
                        continue
                    raise api_error(await response.read(), response.status, _retry_after(response))
        except (aiohttp.ClientError, TimeoutError, ssl.SSLError, ConnectionError, *_SOCKS_ERRORS) as error:
            via = " through the proxy" if self._target.proxy else ""
            raise ClusterError(
                f"cannot reach the cluster at {self._target.server}{via}: {_describe_failure(error)}"
            ) from None

    async def _send(self, request: HttpRequest, credential: Credential, silence: float) -> aiohttp.ClientResponse:
        """Send one HTTP request with the credential and the impersonation headers."""
        target = self._target
        headers = [("Accept", request.accept), ("Accept-Encoding", "gzip" if target.compress else "identity")]
        headers += target.impersonation
        if request.body is not None:
            headers.append(("Content-Type", request.content_type))
        if credential.authorization:
            headers.append(("Authorization", credential.authorization))
        return await self._session.request(
            request.method,
            URL(str(target.server).rstrip("/") + request.path, encoded=True),
            params={key: value for key, value in (request.params or {}).items() if value},
            data=request.body,
            headers=headers,
            ssl=credential.tls,
            server_hostname=target.server_name if target.server.scheme == "https" else None,
            proxy=self._http_proxy,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(connect=min(CONNECT_TIMEOUT, silence), sock_read=silence),
        )


def _socks_connector(proxy: URL) -> ProxyConnector:
    """Return a connector that uses a SOCKS proxy. As with kubectl, the proxy resolves the server's name."""
    host, port = proxy.host or "", proxy.port or 1080
    return ProxyConnector(host, port, username=proxy.user, password=proxy.password, rdns=True, limit=0)


def _retry_after(response: aiohttp.ClientResponse) -> float | None:
    """Return the seconds in the response's Retry-After header, or None if it gives no number."""
    seconds = response.headers.get("Retry-After", "")
    return float(seconds) if seconds.isdecimal() else None


def _describe_failure(error: Exception) -> str:
    """Describe a connection failure. aiohttp's text is not used: it can hold headers and a proxy's password."""
    match error:
        case TimeoutError() | ProxyTimeoutError():
            return "the server did not answer in time"
        case aiohttp.ClientConnectorCertificateError():
            detail = getattr(error.certificate_error, "verify_message", "")
            return f"the server's certificate is not trusted ({detail.rstrip('.')})"
        case aiohttp.ClientSSLError() | ssl.SSLError():
            return "the TLS handshake failed"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status}"
        case ProxyConnectionError():
            return "the proxy does not answer"
        case ProxyError():
            return "the proxy refused the connection"
        case aiohttp.ClientConnectorDNSError():
            return f"the name {error.host} does not resolve"
        case aiohttp.ClientConnectorError() if error.errno:
            return os.strerror(error.errno).lower()
        case aiohttp.ClientResponseError():
            return "the server's reply is not HTTP"
    return "the connection was lost"
