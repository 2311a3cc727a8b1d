"""Keep one certificate in a Secret for all replicas, and keep its CA in the webhook configurations.

Every replica runs this code, with no leader. Each write carries the resourceVersion that was read. So if two
replicas race, one wins, and the other adopts the winner's certificate. The host names come from the webhook
configurations, so replicas with different flags cannot disagree. The objects are polled, because RBAC by
resourceNames is simplest for a plain get.
"""

import asyncio
import base64
import time
from typing import Any, NamedTuple

from msgspec import Struct, field
from yarl import URL

from taintwise.controller.logs import log
from taintwise.decode.objects import wire
from taintwise.kube.client import MERGE_PATCH, Client, encode
from taintwise.kube.errors import ConflictError, NotFoundError, decode_reply
from taintwise.kube.resources import Resource
from taintwise.kube.transport import HttpRequest
from taintwise.model.errors import ClusterError, TaintwiseError
from taintwise.webhook.certificates import IssuedCertificate, has_issuer_of, is_usable, issue
from taintwise.webhook.tls import KeyPair, ServingCertificate

_SECRETS = Resource("", "v1", "secrets", "Secret", namespaced=True)
_CONFIGURATIONS = [
    Resource("admissionregistration.k8s.io", "v1", f"{kind.lower()}s", kind, namespaced=False)
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
]
_KEYS = ("ca.crt", "tls.crt", "tls.key")
_EVERY = 10.0  # seconds between two rounds
_SOON = 1.0  # the same, after a failure or while a new certificate is not served yet


class _Secret(Struct):
    """The Secret that holds the CA bundle, the certificate and the key, as the API server returns it."""

    metadata: wire.Metadata
    data: dict[str, bytes] = field(default_factory=dict)


class _Stored(Struct):
    """A webhook configuration as the API server returns it."""

    metadata: wire.Metadata
    webhooks: list[dict[str, Any]] = field(default_factory=list)


class _Configuration(NamedTuple):
    """A webhook configuration with its API path and its resourceVersion."""

    path: str
    version: str
    webhooks: list[dict[str, Any]]


class Issuer:
    """Issues, shares and renews the webhook's certificate.

    `name` is the name of the Secret and of both webhook configurations. One of the two configurations may be absent.
    """

    def __init__(self, client: Client, serving: ServingCertificate, name: str, namespace: str, validity: float) -> None:
        self._client = client
        self._serving = serving
        self._name = name
        self._secret_path = _SECRETS.path(namespace, name)
        self._validity = validity
        self._published: KeyPair | None = None

    async def run(self) -> None:
        """Keep the certificate valid and published, until cancelled."""
        every = min(_EVERY, self._validity / 20)
        while True:
            is_settled = False
            try:
                is_settled = await self._converge()
            except ConflictError:
                log.info(
                    "another process changed the certificate or its webhook configuration first; reading both again"
                )
            except TaintwiseError as error:
                log.warning("cannot issue or renew the webhook's certificate; will retry", error=str(error))
            await asyncio.sleep(every if is_settled else min(every, _SOON))

    async def _converge(self) -> bool:
        """Bring the Secret and the configurations up to date. Return whether the Secret's certificate is now served."""
        # Read the configurations before the Secret. A bundle from an outdated Secret then meets a write conflict,
        # and cannot overwrite a newer bundle.
        configurations = await self._configurations()
        hosts: set[str] = set()
        for configuration in configurations:
            hosts.update(_host(webhook["clientConfig"]) for webhook in configuration.webhooks)
        if not hosts:
            raise ClusterError(f"there is no webhook configuration named {self._name}")
        issued = await self._read_or_issue(hosts)
        for configuration in configurations:
            await self._publish(configuration, issued.bundle)
        was_published = self._published == issued.pair
        self._published = issued.pair
        # API servers learn of a new CA with a short delay, so keep serving a good old certificate for one more round.
        if issued.pair != self._serving.pair and (was_published or not self._is_still_good(issued.bundle)):
            self._serving.use(issued.pair)
        return issued.pair == self._serving.pair

    def _is_still_good(self, bundle: bytes) -> bool:
        """Decide whether the served certificate is unexpired, and its CA is in the bundle."""
        pair = self._serving.pair
        return pair is not None and self._serving.expires > time.time() and has_issuer_of(bundle, pair)

    async def _configurations(self) -> list[_Configuration]:
        """Read those of the two webhook configurations that exist."""
        configurations = []
        for path in (resource.path(name=self._name) for resource in _CONFIGURATIONS):
            try:
                stored = decode_reply(await self._client.send_now(HttpRequest("GET", path)), _Stored)
            except NotFoundError:
                continue
            configurations.append(_Configuration(path, stored.metadata.resource_version, stored.webhooks))
        return configurations

    async def _read_or_issue(self, hosts: set[str]) -> IssuedCertificate:
        """Return the Secret's certificate. If that is unusable or due for renewal, issue and store a new one."""
        secret = decode_reply(await self._client.send_now(HttpRequest("GET", self._secret_path)), _Secret)
        bundle, certificate, key = (secret.data.get(name, b"") for name in _KEYS)
        issued = IssuedCertificate(bundle, KeyPair(certificate, key))
        if not is_usable(issued, hosts, time.time(), self._validity):
            issued = issue(hosts, time.time(), self._validity, bundle)
            data = dict(zip(_KEYS, (issued.bundle, *issued.pair), strict=True))
            await self._patch(self._secret_path, secret.metadata.resource_version, {"data": data})
            log.info("certificate issued", hosts=sorted(hosts))
        return issued

    async def _publish(self, configuration: _Configuration, bundle: bytes) -> None:
        """Set the caBundle of every webhook in the configuration, unless it is set already."""
        trust = {"caBundle": base64.b64encode(bundle).decode()}
        wanted = [webhook | {"clientConfig": webhook["clientConfig"] | trust} for webhook in configuration.webhooks]
        if wanted != configuration.webhooks:
            await self._patch(configuration.path, configuration.version, {"webhooks": wanted})
            log.info("caBundle set", configuration=configuration.path)

    async def _patch(self, path: str, version: str, fields: dict[str, Any]) -> None:
        """Merge the fields into the object at `path`. Raise ConflictError if its resourceVersion is not `version`.

        A replica that is not the leader writes too, and so does a dry run, because both need a certificate to serve.
        """
        body = encode({"metadata": {"resourceVersion": version}} | fields)
        await self._client.send_now(HttpRequest("PATCH", path, body=body, content_type=MERGE_PATCH))


def _host(client_config: dict[str, Any]) -> str:
    """Return the host name that the API server uses to reach a webhook."""
    if service := client_config.get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return URL(client_config["url"]).raw_host or ""
