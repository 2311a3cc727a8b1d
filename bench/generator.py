"""A synthetic cluster with planted faults. `python -m bench.generator > dump.json` writes one.

Nodes are in pools, and every other pool is dedicated. Each Deployment selects one pool. Pods have the bulk of real
ones, and their own names, UIDs and volumes, so that nothing is shared by accident.
"""

import argparse
import random
import sys
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec
import yaml

from controlplane import manifests as m

POOL_LABEL = "eks.amazonaws.com/nodegroup"
RETIRING = m.taint("example.com/retiring", "true")
NAMESPACES = [f"team-{number}" for number in range(50)]
_MOST_POOLS = 20
_SINCE = datetime(2026, 1, 5, tzinfo=UTC)
_PRESSURES = [m.condition(f"{kind}Pressure", False, since=_SINCE) for kind in ("Memory", "Disk", "PID")]
_IMAGES = [{"names": [f"example.com/app-{n}@sha256:{n:064x}"], "sizeBytes": 90_000_000 + n} for n in range(25)]
_ADDED_BY_ADMISSION = [m.toleration(key, seconds=300) for key in (m.NOT_READY, m.UNREACHABLE)]


@dataclass(frozen=True)
class Size:
    nodes: int = 5000
    pods: int = 150_000
    replicas: int = 30
    apart: bool = False  # each Deployment has a zone spread and an anti-affinity of its own

    def scaled(self, share):
        return Size(round(self.nodes * share), round(self.pods * share), self.replicas, self.apart)


@dataclass
class Truth:
    stranded: set = field(default_factory=set)  # Deployments that select a dedicated pool and do not tolerate it
    blanket: set = field(default_factory=set)  # Deployments that tolerate everything
    blanket_pods: set = field(default_factory=set)
    violators: set = field(default_factory=set)  # pods that do not tolerate their node's retiring taint
    retiring: set = field(default_factory=set)
    zones: dict = field(default_factory=dict)  # by node
    pods_on: dict = field(default_factory=lambda: defaultdict(set))


class Generator:
    """`truth` is whole once `objects` has run out."""

    def __init__(self, size):
        self.truth = Truth()
        self._size = size
        self._random = random.Random(1)
        smallest_pool = max(10, size.replicas + 10 if size.apart else 0)
        self._pools = min(_MOST_POOLS, max(2, size.nodes // smallest_pool))

    def objects(self):
        names = [f"node-{number:05}" for number in range(self._size.nodes)]
        self.truth.retiring.update(self._random.sample(names, max(1, len(names) // 50)))
        yield from (self._node(name, number) for number, name in enumerate(names))
        members = [names[pool :: self._pools] for pool in range(self._pools)]
        for number in range(self._size.pods // self._size.replicas):
            yield from self._workload(number, members[number % self._pools])

    def _node(self, name, number):
        zone = self.truth.zones[name] = f"zone-{number // self._pools % 3}"
        pool = number % self._pools
        taints = _dedication(pool) + [RETIRING] * (name in self.truth.retiring)
        labels = {POOL_LABEL: f"pool-{pool}", "kubernetes.io/arch": "amd64"}
        node = m.node(name, labels=labels, zone=zone, taints=taints, conditions=_PRESSURES, cpu=64, memory="256Gi")
        node["status"]["images"] = _IMAGES
        return self._stored(node)

    def _workload(self, number, nodes):
        name, namespace, pool = f"app-{number:05}", NAMESPACES[number % len(NAMESPACES)], number % self._pools
        # Fixed places, so that the smallest cluster has each fault too. An odd number is in a dedicated pool.
        is_blanket, is_stranded = number % 101 == 2, number % 101 == 1 and pool % 2 == 1
        tolerations = [m.toleration()] if is_blanket else [] if is_stranded else _tolerating(pool)
        options = {"replicas": self._size.replicas, "tolerations": tolerations, **self._spec(name, pool)}
        deployment = self._stored(m.deployment(name, namespace, **options))
        labels = {"app": name, "pod-template-hash": "5d8f7"}
        replica_set = self._stored(m.replicaset(f"{name}-5d8f7", namespace, labels=labels, **options), deployment)
        yield from (deployment, replica_set)
        if is_blanket or is_stranded:
            (self.truth.blanket if is_blanket else self.truth.stranded).add(f"Deployment/{namespace}/{name}")
        choose = self._random.sample if self._size.apart else self._random.choices
        for replica, node in enumerate(choose(nodes, k=self._size.replicas)):
            pod = self._pod(f"{name}-5d8f7-{replica:05}", replica_set, None if is_stranded else node, is_blanket)
            if not is_stranded:
                self._record(key_of(pod), node, is_blanket)
            yield pod

    def _record(self, key, node, is_blanket):
        self.truth.pods_on[node].add(key)
        if is_blanket:
            self.truth.blanket_pods.add(key)
        elif node in self.truth.retiring:
            self.truth.violators.add(key)

    def _spec(self, name, pool):
        probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10}
        container = {
            "name": "app",
            "image": f"example.com/{name}:1.0",
            "ports": [{"containerPort": 8080, "protocol": "TCP"}],
            "env": [{"name": f"SETTING_{n}", "value": f"{self._random.getrandbits(112):028x}"} for n in range(17)],
            "resources": {"requests": {"cpu": f"{self._random.choice([50, 100, 250, 500])}m", "memory": "256Mi"}},
            "livenessProbe": probe,
            "readinessProbe": probe,
        }
        spec = {"containers": [container], "nodeSelector": {POOL_LABEL: f"pool-{pool}"}}
        if self._size.apart:
            own = {"labelSelector": {"matchLabels": {"app": name}}}
            spread = own | {"topologyKey": m.ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            required = {"requiredDuringSchedulingIgnoredDuringExecution": [own | {"topologyKey": m.HOSTNAME}]}
            spec |= {"topologySpreadConstraints": [spread], "affinity": {"podAntiAffinity": required}}
        return spec

    def _pod(self, name, owner, node, is_blanket):
        template, token = owner["spec"]["template"], {"sources": [{"serviceAccountToken": {"path": "token"}}]}
        spec = template["spec"] | {
            "serviceAccountName": "default",
            "volumes": [{"name": f"kube-api-access-{self._random.getrandbits(20):05x}", "projected": token}],
            "tolerations": template["spec"]["tolerations"] + _ADDED_BY_ADMISSION * (not is_blanket),
        }
        status = m.running(since=_SINCE) if node else {"phase": "Pending"}
        labels = template["metadata"]["labels"]
        pod = m.pod(name, owner["metadata"]["namespace"], labels=labels, node=node, status=status, **spec)
        return self._stored(pod, owner)

    def _stored(self, manifest, owner=None):
        uid = str(uuid.UUID(int=self._random.getrandbits(128), version=4))
        manifest["metadata"] |= {"uid": uid, "creationTimestamp": m.timestamp(_SINCE)}
        if owner:
            manifest["metadata"]["ownerReferences"] = [m.owner_reference(owner)]
        return manifest


def _dedication(pool):
    return [m.taint("dedicated", f"pool-{pool}")] if pool % 2 else []


def _tolerating(pool):
    return [m.toleration(**taint) for taint in _dedication(pool)]


def key_of(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


def to_yaml(value):
    return yaml.dump(value, Dumper=_Dumper, encoding="utf-8")


def write_dump(stream, size, form="compact"):
    """As `kubectl get nodes,deployments,replicasets,pods -A` prints JSON or YAML, or with one object a line."""
    generator, is_indented = Generator(size), form == "indented"
    if form == "yaml":
        stream.write(b"apiVersion: v1\nitems:\n")
        stream.writelines(to_yaml([item]) for item in generator.objects())
        stream.write(b'kind: List\nmetadata:\n  resourceVersion: ""\n')
        return generator.truth
    margin = b"\n" + b" " * 8 * is_indented
    stream.write(b'{\n    "apiVersion": "v1",\n    "items": [')
    for count, item in enumerate(generator.objects()):
        text = msgspec.json.format(msgspec.json.encode(item, order="sorted"), indent=4 * is_indented)
        stream.write(b"," * bool(count) + margin + text.replace(b"\n", margin))
    stream.write(b'\n    ],\n    "kind": "List",\n    "metadata": {\n        "resourceVersion": ""\n    }\n}\n')
    return generator.truth


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.generator", description=write_dump.__doc__)
    for name in ("nodes", "pods", "replicas"):
        parser.add_argument(f"--{name}", type=int, default=getattr(Size, name))
    parser.add_argument("--apart", action="store_true", help="give each Deployment a spread and an anti-affinity")
    parser.add_argument("--form", choices=("compact", "indented", "yaml"), default="compact")
    given = parser.parse_args()
    write_dump(sys.stdout.buffer, Size(given.nodes, given.pods, given.replicas, given.apart), given.form)


if __name__ == "__main__":
    main()
