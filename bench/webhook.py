"""The webhook at 200 reviews a second, in a process that also holds the whole cluster.

Reviews leave on a fixed schedule and are timed from when they were due, so a stall counts for all that it delays.
"""

import asyncio
import itertools
import ssl
import time

import aiohttp
import msgspec

from bench.generator import key_of
from bench.measuring import p99
from bench.processes import wait_until_idle
from bench.programs import Controller
from bench.rows import WrongAnswerError, against, expect, under
from controlplane import free_port, wait_until
from controlplane import manifests as m

_RATE = 200
_STEADY_SECONDS = 20
_INJECTED = "team-0"  # its pods are all bound, so the controller has none of them to change
_POLICY = {
    "evict": {"taints": ["example.com/absent"]},
    "inject": [{"match": {"namespace": _INJECTED}, "tolerations": [m.toleration("example.com/spot")]}],
    "restrict": [{"taint": {"key": "example.com/gpu"}, "action": "deny"}],
}


def rows(setting):
    cluster, port = setting.live, free_port()
    certificate, key = cluster.plane.ca.issue("webhook")
    flags = ["--webhook-host=127.0.0.1", f"--webhook-port={port}"]
    flags += [f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}"]
    with Controller(setting.folder, cluster, *flags, **_POLICY) as controller:
        steady, listing = asyncio.run(_latencies(setting, controller, port))
        if not any("pods" in line and "too old" in line for line in controller.log().splitlines()):
            raise WrongAnswerError("the controller did not list the pods again")
    yield under(f"webhook, {_RATE} reviews a second: p99 of {len(steady)}", "ms", _p99_ms(steady), 20)
    yield against(f"while it lists again, p99 of {len(listing)} / idle", "ms", _p99_ms(listing), _p99_ms(steady), 5)


def _p99_ms(latencies):
    return 1000 * p99(latencies)


async def _latencies(setting, controller, port):
    # One session throughout, since an API server keeps its connections to a webhook.
    tls = ssl.create_default_context(cafile=setting.live.plane.ca.file)
    connector = aiohttp.TCPConnector(ssl=tls, keepalive_timeout=600)
    async with aiohttp.ClientSession(f"https://127.0.0.1:{port}", connector=connector) as session:
        load = _Load(setting.live, session)
        await load.send_during(asyncio.sleep(2))
        steady = await load.send_during(asyncio.sleep(_STEADY_SECONDS * setting.scale))
        relists = []
        for _ in range(setting.rounds):
            await asyncio.to_thread(_outdate_watches, setting.live, controller)
            relists.append(await load.send_during(asyncio.to_thread(wait_until, controller.is_in_sync, 300)))
        return steady, sorted(relists, key=p99)[len(relists) // 2]


def _outdate_watches(cluster, controller):
    """A restarted API server cannot resume a watch from before its last write."""
    with controller.frozen():
        cluster.client.create(m.manifest("v1", "ConfigMap", f"write-{time.time_ns()}"))
        cluster.plane.api_server.restart()
        cluster.client.close()
        wait_until_idle(cluster.plane.api_server)
    wait_until(lambda: not controller.is_in_sync())


class _Load:
    def __init__(self, cluster, session):
        self._session = session
        reviews = []
        for pod in list(cluster.pods.values())[::13]:
            body, is_blanket = _review(pod), key_of(pod) in cluster.truth.blanket_pods
            is_patched = pod["metadata"]["namespace"] == _INJECTED and not is_blanket
            reviews += [("/mutate", body, (True, is_patched)), ("/validate", body, (not is_blanket, False))]
        self._reviews = itertools.cycle(reviews)

    async def send_during(self, work):
        """The latency of each review."""
        ending, sent, due = asyncio.ensure_future(work), [], time.perf_counter()
        while not ending.done():
            sent.append(asyncio.create_task(self._send(due, *next(self._reviews))))
            due += 1 / _RATE
            await asyncio.sleep(due - time.perf_counter())
        await ending
        return await asyncio.gather(*sent)

    async def _send(self, due, path, body, planted):
        async with self._session.post(path, data=body, raise_for_status=True) as response:
            answer = msgspec.json.decode(await response.read())["response"]
        latency = time.perf_counter() - due
        expect(f"allowed and patched by {path}", [(answer["allowed"], "patch" in answer)], [planted])
        return latency


def _review(pod):
    spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
    request = {
        "uid": pod["metadata"]["uid"],
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "operation": "CREATE",
        "namespace": pod["metadata"]["namespace"],
        "object": pod | {"spec": spec, "status": {}},
    }
    return msgspec.json.encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
