"""Serve admission reviews over TLS, on the controller's event loop.

A failure is answered with an HTTP error and never with a denial, so the webhook's `failurePolicy` decides.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from http import HTTPStatus

from aiohttp import web
from msgspec.structs import replace

from taintwise.controller.logs import log
from taintwise.controller.manager import Manager
from taintwise.controller.watches import owners_for_webhook
from taintwise.model.errors import InputError
from taintwise.model.workloads import ObjectRef, Workload
from taintwise.reconcile.gates.safety import GateSafety
from taintwise.webhook.issuer import Issuer
from taintwise.webhook.metrics import WebhookMetrics, certificate_expiry_gauge
from taintwise.webhook.mutation import NODE, gate_node, inject_pod
from taintwise.webhook.options import WebhookOptions
from taintwise.webhook.request_owner import POD
from taintwise.webhook.review import NO_OPINION, AdmissionRequest, AdmissionResponse, decode_request, encode_answer
from taintwise.webhook.tls import CertificateFiles, ServingCertificate
from taintwise.webhook.validation import validate

LARGEST_REVIEW = 7 << 20  # an object of the API server's 3 MiB, its old version, and the envelope
_WAIT_FOR_SYNC = 2.0  # seconds; well within a webhook's timeout


class Webhook:
    """The HTTP handlers of the webhook, and their metrics."""

    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._state = manager.state
        self._installation = manager.options.installation(manager.client.target.namespace)
        # This task stays done if a watch falls out of sync later. A slightly old view is better than no webhook.
        self._synced = manager.group.create_task(manager.informers.wait_synced())
        self._metrics = WebhookMetrics(manager.metrics.registry)

    def application(self) -> web.Application:
        """Return the aiohttp application with /mutate, /validate and /readyz."""
        application = web.Application(client_max_size=LARGEST_REVIEW)
        application.router.add_post("/mutate", self._handler(self._mutate))
        application.router.add_post("/validate", self._handler(self._validate))
        application.router.add_get("/readyz", self._readyz)
        return application

    async def _readyz(self, _: web.Request) -> web.Response:
        """Answer /readyz: 200 once the watches have listed the cluster for the first time, and 503 until then."""
        if self._synced.done():
            return web.Response(text="ok\n")
        return web.Response(
            status=HTTPStatus.SERVICE_UNAVAILABLE, text="taintwise has not read the cluster's objects yet\n"
        )

    async def _mutate(self, request: AdmissionRequest) -> AdmissionResponse:
        """Return the patch for a new Node or Pod. A dry run reports the actions, and patches nothing."""
        answer = NO_OPINION
        if request.operation == "CREATE" and request.group_kind == NODE:
            await self._wait_for_daemon_sets()
            answer = gate_node(request, GateSafety.in_force(self._state), self._installation, time.time())
        elif request.operation == "CREATE" and request.group_kind == POD:
            answer = inject_pod(request, self._state.policy, self._owner)
        if self._manager.options.dry_run:
            return AdmissionResponse(actions=tuple(replace(action, dry_run=True) for action in answer.actions))
        return answer

    async def _wait_for_daemon_sets(self) -> None:
        """Wait briefly for the first sync. Until its DaemonSets are known, a gate cannot safely add its taint."""
        await asyncio.wait([self._synced], timeout=_WAIT_FOR_SYNC)

    def _owner(self, ref: ObjectRef) -> Workload | None:
        """Return the workload, but only if the webhook's own watches cover it.

        The leader watches more objects than the other replicas, and must give the same answers as they do.
        """
        watches = owners_for_webhook(self._state.policy)
        is_watched = any(watch.kind == ref.kind and watch.namespace in (None, ref.namespace) for watch in watches)
        return self._state.workloads.get(ref) if is_watched else None

    async def _validate(self, request: AdmissionRequest) -> AdmissionResponse:
        return validate(request, self._state.cluster, self._owner, self._manager.options)

    def _handler(
        self, decide: Callable[[AdmissionRequest], Awaitable[AdmissionResponse]]
    ) -> Callable[[web.Request], Awaitable[web.Response]]:
        """Wrap `decide` in an HTTP handler that decodes the review, handles errors, and records metrics."""

        async def handle(incoming: web.Request) -> web.Response:
            """Answer one AdmissionReview."""
            if not self._manager.has_whole_policy:
                # An answer from the files alone could admit what a Policy object forbids.
                return web.Response(
                    status=HTTPStatus.SERVICE_UNAVAILABLE, text="taintwise has not read the Policy objects yet\n"
                )
            self._manager.informers.give_way()
            with self._metrics.seconds.labels(incoming.path).time():
                try:
                    request = decode_request(await incoming.read())
                    answer = NO_OPINION if request.sub_resource else await decide(request)
                except web.HTTPRequestEntityTooLarge as error:
                    return self._refuse(incoming, error.status, f"a review may have at most {LARGEST_REVIEW} bytes")
                except (InputError, web.RequestPayloadError, ConnectionError) as error:
                    return self._refuse(incoming, HTTPStatus.BAD_REQUEST, str(error))
                except Exception:
                    log.exception("review failed", path=incoming.path)
                    self._metrics.reviews.labels(incoming.path, "failed").inc()
                    return web.Response(
                        status=HTTPStatus.INTERNAL_SERVER_ERROR, text="the review failed; see taintwise's log\n"
                    )
                self._metrics.reviews.labels(incoming.path, answer.outcome).inc()
                if not request.dry_run:  # a server-side dry run stores nothing, so there is nothing to report
                    self._tell(request, answer)
                return web.Response(body=encode_answer(request, answer), content_type="application/json")

        return handle

    def _refuse(self, incoming: web.Request, status: int, reason: str) -> web.Response:
        """Count and log a malformed review, and return the HTTP error for it."""
        self._metrics.reviews.labels(incoming.path, "malformed").inc()
        log.warning("review refused", path=incoming.path, error=reason[:500])
        return web.Response(status=status, text=f"{reason[:500]}\n")

    def _tell(self, request: AdmissionRequest, answer: AdmissionResponse) -> None:
        """Log and count what the response changes, and each toleration that `restrict` forbids."""
        for action in answer.actions:
            self._manager.metrics.report(action)
        for objection in answer.objections:
            self._metrics.breaches.labels(objection.outcome).inc()
            user = request.user_info.username
            log.info("breach", object=objection.subject, outcome=objection.outcome, user=user, reason=objection.message)


def webhook_server(options: WebhookOptions) -> Callable[[Manager], contextlib.AbstractAsyncContextManager[None]]:
    """Return a function that, given the manager, opens a context in which the webhook is served."""
    return lambda manager: _serving(options, manager)


@contextlib.asynccontextmanager
async def _serving(options: WebhookOptions, manager: Manager) -> AsyncIterator[None]:
    """Listen for reviews while the context is open."""
    certificate = _kept_certificate(options, manager)
    # aiohttp would print a traceback for each request that is not HTTP.
    silent = logging.Logger(__name__, logging.CRITICAL)
    runner = web.AppRunner(Webhook(manager).application(), access_log=None, logger=silent, shutdown_timeout=3)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, options.host or None, options.port, ssl_context=certificate.listening).start()
        except OSError as error:
            raise InputError(f"cannot listen on {options.host}:{options.port}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()


def _kept_certificate(options: WebhookOptions, manager: Manager) -> ServingCertificate:
    """Return the certificate to serve, and start the task that keeps it current."""
    certificate = ServingCertificate()
    if options.self_issued:
        namespace = manager.options.own_namespace or manager.client.target.namespace or "default"
        issuer = Issuer(manager.client, certificate, options.self_issued, namespace, options.validity)
        manager.group.create_task(issuer.run())
    else:
        manager.group.create_task(CertificateFiles(certificate, options.cert_file, options.key_file).watch())
    certificate_expiry_gauge(manager.metrics.registry).set_function(lambda: certificate.expires)
    return certificate
