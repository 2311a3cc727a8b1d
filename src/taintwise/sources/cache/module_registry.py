"""Speaks Terraform's module registry protocol, to find where a version of a module can be downloaded."""

import json
import os
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from taintwise.formats.documents import dig
from taintwise.model.errors import InputError, SourceError
from taintwise.sources.cache.archives import MAX_UNPACKED_BYTES
from taintwise.sources.cache.downloads import RegistryModule
from taintwise.terraform.module_sources import split_source
from taintwise.terraform.versions import newest_matching_version

_DEFAULT_HOST = "registry.terraform.io"
_SECONDS = 60
_MOST_JSON_BYTES = 2**26


class _HttpsRedirects(urllib.request.HTTPRedirectHandler):
    """Follows a redirect only to HTTPS, so that a server cannot send `pull` to a plain service in your network."""

    def redirect_request(self, *arguments: Any, **options: Any) -> urllib.request.Request | None:
        """Return the next request, or raise SourceError if its address is not HTTPS."""
        request = super().redirect_request(*arguments, **options)
        if request and request.type != "https":
            raise SourceError("the server redirects to an address that is not HTTPS")
        return request


def location_of(module: RegistryModule) -> tuple[str, str]:
    """Return the address of the newest matching version's package, and the module's folder in that package."""
    *hosts, namespace, name, system = module.address.split("/")
    host = hosts[0] if hosts else _DEFAULT_HOST
    discovery = f"https://{host}/.well-known/terraform.json"
    service = dig(_get_json(discovery, host), "modules.v1")
    if not isinstance(service, str):
        raise SourceError(f"{host} is not a Terraform module registry")
    base = f"{urljoin(discovery, service).rstrip('/')}/{namespace}/{name}/{system}"
    listed = dig(_get_json(f"{base}/versions", host), "modules", 0, "versions")
    version = newest_matching_version([str(dig(entry, "version")) for entry in listed or ()], module.version)
    url = f"{base}/{version}/download"
    with _opened(url, host) as response:
        body = response.read(_MOST_JSON_BYTES)
        location = str(response.headers.get("X-Terraform-Get") or dig(json.loads(body or "{}"), "location") or "")
    return split_source(urljoin(url, location) if location.startswith(("/", "./", "../")) else location)


def save_file(url: str, file: Path) -> None:
    """Download an HTTPS address to a file. Raise SourceError if the request fails or the file exceeds 1 GiB."""
    with _opened(url, "") as response, file.open("wb") as stream:
        while chunk := response.read(2**20):
            stream.write(chunk)
            if stream.tell() > MAX_UNPACKED_BYTES:
                raise SourceError("the download is larger than 1 GiB")


def _get_json(url: str, host: str) -> Any:
    """Download and parse JSON. `host` is the registry, the only host that gets the user's token."""
    with _opened(url, host) as response:
        return json.loads(response.read(_MOST_JSON_BYTES))


@contextmanager
def _opened(url: str, host: str) -> Iterator[HTTPResponse]:
    """Open an HTTPS address. The token is sent only to the registry's `host`, and never after a redirect.

    Raise InputError if the address is not HTTPS, and SourceError if the request or the reading fails.
    """
    if not url.startswith("https://"):
        raise InputError("the registry names a source that is neither git nor an archive over https")
    try:
        request = urllib.request.Request(url)
        if urlsplit(url).netloc == host and (token := _token(host)):
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        with urllib.request.build_opener(_HttpsRedirects).open(request, timeout=_SECONDS) as response:
            yield response
    except (OSError, ValueError, HTTPException) as error:
        raise SourceError(f"{url.partition('?')[0]}: {error}") from None


def _token(host: str) -> str:
    """Return the host's token from `TF_TOKEN_<host>` or from the file of `terraform login`, or an empty string."""
    if token := os.environ.get("TF_TOKEN_" + host.replace("-", "__").replace(".", "_")):
        return token
    try:
        stored = json.loads((Path.home() / ".terraform.d" / "credentials.tfrc.json").read_bytes())
    except (OSError, ValueError):
        return ""
    return str(dig(stored, "credentials", host, "token") or "")
