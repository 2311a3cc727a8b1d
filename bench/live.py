"""Objects on a real API server. Nothing else runs there, so an evicted pod stays until `take_evicted` restores it."""

import gc
import queue
import socket
import threading
import time
from base64 import b64decode
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from urllib.parse import urlencode

import msgspec

from bench.generator import key_of
from bench.rows import WrongAnswerError
from controlplane import manifests as m
from controlplane.sweeper import METADATA_ONLY

_PATIENCE = 60


class LoadedCluster:
    def __init__(self, plane, objects, truth=None):
        self.plane = plane
        self.client = plane.client
        self.kubeconfig = plane.kubeconfig()
        self._objects = list(objects)
        self.truth = truth
        self.pods = {key_of(each): each for each in self._objects if each["kind"] == "Pod"}

    def load(self):
        self.client.discover()
        names = {each["metadata"].get("namespace", "default") for each in self._objects} - {"default"}
        for name in names:
            self.client.apply(m.namespace(name))
        in_parallel(self.client.create, (each for each in self._objects if each["kind"] != "Pod"))
        if self.truth:
            replicas = defaultdict(list)
            for key, pod in self.pods.items():
                replicas[key.rpartition("-")[0]].append(pod)
            in_parallel(self._create_replicas, replicas.values())
        else:
            in_parallel(self.client.create, self.pods.values())
        gc.freeze()  # a pause to collect these objects would be charged to whatever is being timed

    def _create_replicas(self, pods):
        """The API server makes the first. The rest are copies of what it stored, which is thirty times as quick."""
        first, *others = [self.client.create(pods[0]), *pods[1:]]
        stored = b64decode(self._etcd("range", {"key": _etcd_key(first)})["kvs"][0]["value"])
        puts = []
        for pod in others:
            value = stored
            for part, field in (("metadata", "name"), ("metadata", "uid"), ("spec", "nodeName")):
                value = value.replace(*(each[part].get(field, "").encode() for each in (first, pod)))
            puts.append({"requestPut": {"key": _etcd_key(pod), "value": value}})
        self._etcd("txn", {"success": puts})

    def _etcd(self, verb, request):
        """msgspec writes bytes as base64, which is what etcd's gateway wants."""
        with closing(HTTPConnection("127.0.0.1", self.plane.etcd_port)) as connection:
            connection.request("POST", f"/v3/kv/{verb}", msgspec.json.encode(request))
            reply = msgspec.json.decode(connection.getresponse().read())
        if "header" not in reply:
            raise WrongAnswerError(f"etcd said {reply}")
        return reply

    def take_evicted(self):
        """The pods that were evicted, or are gone. They are put back as they were."""
        _, reply = self.client.exchange("GET", "/api/v1/pods", headers=METADATA_ONLY)
        listed = msgspec.json.decode(reply)["items"]
        evicted = self.pods.keys() - {key_of(pod) for pod in listed if "deletionTimestamp" not in pod["metadata"]}
        in_parallel(self._restore, evicted)
        return evicted

    def _restore(self, key):
        namespace, name = key.split("/")
        self.client.delete("Pod", name, namespace, grace=0)
        self.client.create(self.pods[key])

    @contextmanager
    def watching(self, kind):
        """Yields a `Watch` of the changes from now on."""
        path = self.client.resource(kind).path()
        version = self.client.request("GET", path, params={"limit": 1})["metadata"]["resourceVersion"]
        connection = self.client.connect(timeout=None)
        query = urlencode({"watch": "true", "resourceVersion": version})
        connection.request("GET", f"{path}?{query}", headers=self.client.headers)
        watch = Watch(connection.getresponse())
        try:
            yield watch
        finally:
            connection.sock.shutdown(socket.SHUT_RDWR)
            watch.join()
            connection.close()


def _etcd_key(pod):
    return f"/registry/pods/{key_of(pod)}".encode()


class Watch(threading.Thread):
    """Notes when each change arrives."""

    def __init__(self, response):
        super().__init__(daemon=True)
        self._response = response
        self._lines = queue.SimpleQueue()
        self.start()

    def run(self):
        with suppress(OSError):
            for line in self._response:
                self._lines.put((time.perf_counter(), line))

    def until_all(self, names, has_happened):
        """Waits for a change to each of these objects. Returns the moment and the object of each, earliest first."""
        waiting, seen = set(names), []
        while waiting:
            try:
                moment, line = self._lines.get(timeout=_PATIENCE)
            except queue.Empty:
                raise WrongAnswerError(f"nothing happened to {sorted(waiting)[:5]} in {_PATIENCE} s") from None
            changed = msgspec.json.decode(line)["object"]
            if changed["metadata"].get("name") in waiting and has_happened(changed):
                waiting.remove(changed["metadata"]["name"])
                seen.append((moment, changed))
        return seen


def in_parallel(work, items, workers=8):
    with ThreadPoolExecutor(workers) as pool:
        deque(pool.map(work, items), maxlen=0)  # raises the first failure, and keeps no reply
