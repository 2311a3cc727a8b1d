"""Watches a real cluster and names what happened to each pod. It shares no code with the product."""

import threading
import time
from collections import defaultdict

from controlplane import manifests as m
from controlplane.mirror import Mirror


class Observer:
    def __init__(self, client):
        self.pods = {}  # by UID, in order of creation, and kept after they are gone
        self.deleted_at = {}
        self.landings = defaultdict(dict)  # by node, when each NoExecute taint was first seen
        self._stopping = threading.Event()
        self._live_pods = Mirror(client, "/api/v1/pods", self._pod_changed, self._stopping)
        self._nodes = Mirror(client, "/api/v1/nodes", self._node_changed, self._stopping)
        self._threads = [threading.Thread(target=each.run, daemon=True) for each in (self._live_pods, self._nodes)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._live_pods.interrupt()
        self._nodes.interrupt()
        for thread in self._threads:
            thread.join()

    def _pod_changed(self, pod):
        self.pods[_uid(pod)] = pod
        if "deletionTimestamp" in pod["metadata"]:
            self.deleted_at.setdefault(_uid(pod), time.monotonic())

    def _node_changed(self, node):
        for taint in node["spec"].get("taints", []):
            if taint["effect"] == "NoExecute":
                self.landings[node["metadata"]["name"]].setdefault((taint["key"], taint.get("value")), time.monotonic())

    def fates(self, originals, targets, is_refused):
        """For each `app` label, the sorted (outcome, seconds) of its pods."""
        found = defaultdict(list)
        known = {_uid(pod) for pod in originals}
        newcomers = defaultdict(list)
        for pod in list(self.pods.values()):
            if _uid(pod) not in known:
                newcomers[_owner(pod)].append(pod)
        for pod in originals:
            outcome = self._outcome(pod, newcomers[_owner(pod)] if _owner(pod) else [], targets, is_refused)
            found[pod["metadata"]["labels"]["app"]].append((outcome, self._seconds(pod)))
        return {app: sorted(fates, key=str) for app, fates in found.items()}

    def _outcome(self, pod, newcomers, targets, is_refused):
        node = pod["spec"].get("nodeName")
        if not node:
            return "moves" if self.pods.get(_uid(pod), pod)["spec"].get("nodeName") else "waiting"
        is_agent = _is_agent(pod)
        if _uid(pod) not in self.deleted_at:
            if not is_agent and is_refused(pod):
                return "blocked"
            return "stays" if is_agent or self._is_ready(node) else "stuck"
        if is_agent:  # its pods for other nodes replace nothing
            newcomers = [each for each in newcomers if each["spec"].get("nodeName") == node]
        if not newcomers:
            return "stuck" if _owner(pod) and _uid(pod) in self._live_pods.objects else "lost"
        successor = newcomers.pop(0)
        if successor["spec"].get("nodeName") in targets:
            return "loops" if _was_tainted_off(successor) else "may-return"
        if successor["spec"].get("nodeName"):
            return "moves"
        reasons = [each.get("reason") for each in successor["status"].get("conditions", [])]
        return "pending" if "Unschedulable" in reasons else "waiting"

    def _is_ready(self, name):
        return any(m.is_ready(node) for node in list(self._nodes.objects.values()) if node["metadata"]["name"] == name)

    def _seconds(self, pod):
        """Of the deadlines that a taint and any of the pod's entries could give, the nearest to its deletion."""
        # For a taint that it does not tolerate, its DaemonSet may delete an agent before the taint controller does.
        if _uid(pod) not in self.deleted_at or not (_is_agent(pod) or _was_tainted_off(self.pods[_uid(pod)])):
            return None
        deadlines = [
            (landed + seconds, seconds)
            for (key, _), landed in list(self.landings[pod["spec"]["nodeName"]].items())
            for seconds in {0, *(it.get("tolerationSeconds", 0) for it in _entries_for(pod, key))}
            if seconds >= 0
        ]
        deleted = self.deleted_at[_uid(pod)]
        return min(deadlines, key=lambda each: abs(each[0] - deleted), default=(0, None))[1]


def _entries_for(pod, key):
    return [entry for entry in pod["spec"]["tolerations"] if entry.get("key") in (None, key)]


def _uid(pod):
    return pod["metadata"]["uid"]


def _owner(pod):
    return next((owner["uid"] for owner in pod["metadata"].get("ownerReferences", [])), None)


def _is_agent(pod):
    return any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", []))


def _was_tainted_off(pod):
    return any(each.get("reason") == "DeletionByTaintManager" for each in pod["status"].get("conditions", []))
