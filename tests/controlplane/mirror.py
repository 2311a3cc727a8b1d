"""Keeps a dict of one kind's objects up to date, for the stand-in kubelet."""

import contextlib
import http.client
import json
import socket

from controlplane.client import ApiError

# What a call raises while the API server is down or starting.
UNAVAILABLE = (OSError, http.client.HTTPException, ApiError)


class Mirror:
    """`objects` is keyed by UID, and `on_change` gets each new or changed object."""

    def __init__(self, client, path, on_change, stopping):
        self.objects = {}
        self._client = client
        self._path = path
        self._on_change = on_change
        self._stopping = stopping
        self._socket = None

    def run(self):
        while not self._stopping.is_set():
            with contextlib.suppress(*UNAVAILABLE, json.JSONDecodeError):
                self._watch(self._list())
            self._stopping.wait(0.2)

    def interrupt(self):
        if self._socket:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # Beneath TLS, which another thread is reading.

    def _list(self):
        found = self._client.request("GET", self._path)
        self.objects = {item["metadata"]["uid"]: item for item in found["items"]}
        for item in found["items"]:
            self._on_change(item)
        return found["metadata"]["resourceVersion"]

    def _watch(self, version):
        with contextlib.closing(self._client.connect(timeout=None)) as connection:
            connection.request("GET", f"{self._path}?watch=1&resourceVersion={version}", headers=self._client.headers)
            self._socket = connection.sock
            if self._stopping.is_set():
                return
            for line in connection.getresponse():
                event = json.loads(line)
                if event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                    return
                item = event["object"]
                if event["type"] == "DELETED":
                    self.objects.pop(item["metadata"]["uid"], None)
                else:
                    self.objects[item["metadata"]["uid"]] = item
                    self._on_change(item)
