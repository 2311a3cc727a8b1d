"""The least that a client must do for each job, as a baseline. It runs as a process of its own."""

import json
import sys
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import msgspec

from controlplane.client import Client

_PAGE = 500  # as the controller and kubectl


class _Page(msgspec.Struct):
    metadata: dict
    items: list[msgspec.Raw]


def command(plane, job, *arguments):
    return [sys.executable, "-m", __name__, str(plane.port), plane.ca.file, plane.token, job, *arguments]


def _pages(client, path):
    token = None
    while token != "":
        _, reply = client.exchange("GET", path, params={"limit": _PAGE, "continue": token})
        yield (page := msgspec.json.decode(reply, type=_Page))
        token = page.metadata.get("continue", "")


def list_all(client, *paths):
    """All at once, decoding no item."""
    with ThreadPoolExecutor(len(paths)) as pool:
        print(list(pool.map(lambda path: sum(len(page.items) for page in _pages(client, path)), paths)))


def _changes(client, path, version):
    connection = client.connect(timeout=None)
    connection.request("GET", f"{path}?watch=true&resourceVersion={version}", headers=client.headers)
    return (json.loads(line)["object"] for line in connection.getresponse())


def evict_from_tainted(client, key):
    """It knows each node's pods from a watch, and evicts them all when the taint comes."""
    pods, evicted = defaultdict(set), set()

    def note(pod):
        if {"operator": "Exists"} not in pod["spec"].get("tolerations", ()):
            pods[pod["spec"].get("nodeName")].add((pod["metadata"]["namespace"], pod["metadata"]["name"]))

    def evict(namespace, name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        client.request("POST", f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", eviction)

    for page in _pages(client, "/api/v1/pods"):
        for item in page.items:
            note(msgspec.json.decode(item))
    version = page.metadata["resourceVersion"]
    threading.Thread(target=lambda: any(map(note, _changes(client, "/api/v1/pods", version))), daemon=True).start()
    print("in sync", flush=True)
    with ThreadPoolExecutor(16) as pool:  # as the controller
        for node in _changes(client, "/api/v1/nodes", version):
            name = node["metadata"]["name"]
            if name not in evicted and any(taint["key"] == key for taint in node["spec"].get("taints", ())):
                evicted.add(name)
                for pod in list(pods[name]):
                    pool.submit(evict, *pod)


if __name__ == "__main__":
    port, ca_file, token, job, *arguments = sys.argv[1:]
    {"list": list_all, "evict": evict_from_tainted}[job](Client(int(port), ca_file, token), *arguments)
