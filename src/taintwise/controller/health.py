"""The controller's plain HTTP endpoints: /metrics, /healthz and /readyz."""

import contextlib
from collections.abc import AsyncIterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from taintwise.controller.manager import Manager
from taintwise.model.errors import InputError


@contextlib.asynccontextmanager
async def serving_health(manager: Manager, host: str, port: int) -> AsyncIterator[None]:
    """Serve the endpoints while the context is open. /readyz fails while any watch is out of sync.

    Raise InputError if the address cannot be bound. An empty `host` means every interface.
    """

    async def metrics(_: web.Request) -> web.Response:
        body = generate_latest(manager.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if stale := manager.informers.stale:
            return web.Response(status=503, text=f"these watches are not in sync: {', '.join(stale)}\n")
        return web.Response(text="ok\n")

    application = web.Application()
    application.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
