"""Seeded random clusters and pods, as plain manifests. The vocabulary is small, so that things often collide."""

import random
from collections import Counter
from typing import NamedTuple

from controlplane import manifests as m
from proof import device_scenarios, storage_scenarios

NAMESPACES = {"default": {}, "red": {"team": "red"}, "blue": {"team": "blue"}}
NODE_LABELS = {m.ZONE: ["a", "b", "c"], "disk": ["ssd", "hdd", ""], "cores": ["2", "8", "016", "many"]}
POD_LABELS = {"app": ["web", "db", "cache"], "rev": ["1", "2"]}
TOPOLOGIES = [m.HOSTNAME, m.ZONE, "disk"]
TAINT_KEYS = ["gpu", "team", "example.com/spot", m.NOT_READY, m.UNSCHEDULABLE]
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
GPU = "example.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
LEAVING = "leaving"  # a namespace for terminating pods, in which no other pod is made
PRIORITIES = {"low": -5, None: 10, "high": 100, "polite": 200, "top": 1000, "system-cluster-critical": 2_000_000_000}
AMOUNTS = {
    "cpu": ["0", "100m", "250m", "0.5", "1", "2", "100500u"],
    "memory": ["0", "128Mi", "500M", "1Gi", "2Gi", "1e9"],
    "ephemeral-storage": ["1Gi", "6Gi"],
    GPU: ["0", "1", "2"],
}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


VOLUME_TERMS = {
    "zone-a": [{"matchExpressions": [expression(m.ZONE, "In", "a")]}],
    "b-or-ssd": [
        {"matchExpressions": [expression(key, "In", value)]} for key, value in [(m.ZONE, "b"), ("disk", "ssd")]
    ],
    "host-n1": [{"matchExpressions": [expression(m.HOSTNAME, "In", "n1")]}],
    "named-n1": [{"matchFields": [expression("metadata.name", "In", "n1")]}],
    "anywhere": None,  # the last to be made, so a scheduler that knows it knows the others
}


class Scenario(NamedTuple):
    nodes: list
    residents: list  # already bound; a `deletionGracePeriodSeconds` asks for one that is terminating
    probes: list  # given to the scheduler in this order, which must be that of falling priority
    devices: list = ()  # slices, taint rules and claims
    storage: list = ()  # CSINodes, PersistentVolumes and their claims


def fixtures(version):
    """What every scenario may refer to."""
    yield m.namespace(LEAVING, labels={"team": "red"})
    for name, value in PRIORITIES.items():
        fields = {"globalDefault": name is None, "preemptionPolicy": "Never" if name == "polite" else None}
        if value < 10**9:
            yield m.manifest("scheduling.k8s.io/v1", "PriorityClass", name or "usual", value=value, **fields)
    yield m.pdb("db", minAvailable=1000)  # it allows nothing, as its status says while no controller writes that
    yield from device_scenarios.classes(version)
    yield from storage_scenarios.classes()
    yield from (m.namespace(name, labels=labels) for name, labels in NAMESPACES.items() if labels)
    runtime = ("node.k8s.io/v1", "RuntimeClass")
    yield m.manifest(*runtime, "heavy", handler="x", overhead={"podFixed": {"cpu": "250m", "memory": "512Mi"}})
    yield m.manifest(*runtime, "gpu", handler="x", scheduling={"tolerations": [m.toleration("gpu")]})
    for namespace in NAMESPACES:
        for name, terms in VOLUME_TERMS.items():
            yield from _bound_claim(namespace, name, terms)


def _bound_claim(namespace, name, terms):
    volume, size, modes = f"{namespace}-{name}", {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"]}
    source = {"csi": {"driver": "example.com", "volumeHandle": volume}}
    affinity = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if terms else {}
    yield m.manifest("v1", "PersistentVolume", volume, spec={"capacity": size, **modes, **source, **affinity})
    spec = {"volumeName": volume, "resources": {"requests": size}, **modes}
    bound = {"pv.kubernetes.io/bind-completed": "yes"}
    yield m.manifest("v1", "PersistentVolumeClaim", name, namespace, annotations=bound, spec=spec)


def scenario(seed, probes, version, with_storage=False):
    """`with_storage` adds unbound claims, attach limits and resized pods. The other pods stay the same."""
    dice = _Dice(seed, version)
    nodes = [dice.node(f"n{number}") for number in range(dice.size)]
    residents = [dice.resident(f"r{number}", nodes) for number in range(dice.randint(0, 20))]
    _leave_no_port_shared(residents)
    _break_ties(residents, dice)
    pods = sorted((dice.pod(f"p{number}") for number in range(probes)), key=_priority, reverse=True)
    devices = device_scenarios.add_devices(dice, nodes, pods, version)
    if not with_storage:
        return Scenario(nodes, residents, pods, devices)
    storage_scenarios.add_resizes(dice, residents)
    return Scenario(nodes, residents, pods, devices, storage_scenarios.add_storage(dice, nodes, residents, pods))


def _priority(pod):
    return PRIORITIES[pod["spec"].get("priorityClassName")]


def _leave_no_port_shared(residents):
    """The scheduler does not count a port's users: a pod that goes frees its port even if another has it too."""
    taken = set()
    for spec in (pod["spec"] for pod in residents):
        for container in spec["containers"] + spec.get("initContainers", []):
            for port in container.pop("ports", ()):
                if (place := (spec["nodeName"], port["containerPort"])) not in taken:
                    taken.add(place)
                    container["ports"] = [port]


def _break_ties(residents, dice):
    """Among victims of one priority the older is spared. With no start time the scheduler's order is arbitrary."""
    alike = Counter((pod["spec"]["nodeName"], _priority(pod)) for pod in residents)
    for pod, minute in zip(residents, dice.sample(range(60), len(residents)), strict=True):
        if alike[pod["spec"]["nodeName"], _priority(pod)] > 1:
            pod.setdefault("status", {})["startTime"] = f"2020-01-01T00:{minute:02}:00Z"


class _Dice(random.Random):
    """It leaves out the few things on which releases differ. Each is marked here; see docs/project/accuracy.md."""

    def __init__(self, seed, version):
        super().__init__(seed)
        self.is_older = version < (1, 34)
        self.size = self.randint(2, 12)
        # In every other cluster the early filters refuse little, so that spread and pod affinity get to decide.
        self.is_roomy = seed % 2 == 1

    def chance(self, probability):
        return self.random() < probability

    def some(self, make, most):
        return [make() for _ in range(self.randint(1, most))]

    def pick(self, choices, probability):
        """Some of the keys, each with one of its values."""
        return {key: self.choice(values) for key, values in choices.items() if self.chance(probability)}

    def maybe(self, **makers):
        """Fields that are each given as (probability, maker)."""
        return {name: make() for name, (probability, make) in makers.items() if self.chance(probability)}

    def node(self, name):
        taints = [m.taint(self.choice(TAINT_KEYS), self.choice([None, "x", "y"]), self.choice(EFFECTS)) for _ in "ab"]
        if self.is_roomy and self.chance(0.7):
            return m.node(name, labels=self.pick(NODE_LABELS, 0.95), cpu="64", memory="256Gi")
        return m.node(
            name,
            labels=self.pick(NODE_LABELS, 0.85),
            taints=list({(each["key"], each["effect"]): each for each in taints if self.chance(0.3)}.values()),
            unschedulable=self.chance(0.12),
            ready=self.chance(0.9),
            cpu=self.choice(["1", "2500m", "8", "24"]),
            memory=self.choice(["2Gi", "8G", "48Gi"]),
            pods=self.choice([3, 12, 110, 110, 110]),
            allocatable=self.pick({GPU: ["1", "4"], "ephemeral-storage": ["10Gi"]}, 0.6),
        )

    def resident(self, name, nodes):
        pod = self.pod(name)
        pod["spec"]["nodeName"] = self.choice(nodes)["metadata"]["name"]
        pod["spec"].pop("priorityClassName", None)
        pod["spec"] |= self.pick({"priorityClassName": ["low", "low", "high", "top"]}, 0.7)
        if self.chance(0.1):
            pod["status"] = {"phase": self.choice(["Succeeded", "Failed"])}
        elif self.chance(0.2):
            pod["metadata"]["deletionGracePeriodSeconds"] = 3600
            # A spread does not count a terminating pod, yet the scheduler takes one off the count if it is a victim.
            if self.chance(0.5):
                pod["metadata"]["namespace"] = LEAVING
                pod["spec"].pop("volumes", None)
            else:
                pod["spec"]["priorityClassName"] = "system-cluster-critical"
        return pod

    def pod(self, name):
        host_network = self.chance(0.05)
        ports = self.sample([80, 443, 53], 3)  # each is used once: the API server refuses a clash within a pod
        spec = self.maybe(
            priorityClassName=(0.6, lambda: self.choice([name for name in PRIORITIES if name])),
            tolerations=(0.6, lambda: self.some(self.toleration, 3)),
            nodeSelector=(0.15, lambda: self.pick(NODE_LABELS, 0.4)),
            initContainers=(0.25, lambda: self.some(lambda: self.init_container(ports, host_network), 3)),
            topologySpreadConstraints=(0.6 if self.is_roomy else 0.35, self.spread),
            runtimeClassName=(0.12, lambda: self.choice(["heavy", "gpu"])),
            volumes=(0.12, lambda: [self.volume(number) for number in range(self.randint(1, 2))]),
        )
        spec["containers"] = self.some(lambda: self.container(ports, host_network), 2)
        everyone = spec["containers"] + spec.get("initContainers", [])
        for number, container in enumerate(everyone):
            container["name"] = f"c{number}"
        if self.chance(0.12):
            spec["resources"] = self.pod_resources(everyone)
        spec["affinity"] = self.maybe(
            nodeAffinity=(0.25, lambda: {REQUIRED: {"nodeSelectorTerms": self.some(self.node_term, 2)}}),
            podAffinity=(0.15, lambda: {REQUIRED: self.some(self.pod_term, 2)}),
            podAntiAffinity=(0.15, lambda: {REQUIRED: self.some(self.pod_term, 2)}),
        )
        namespace = self.choice(["default", "default", *NAMESPACES])
        return m.pod(name, namespace, labels=self.pick(POD_LABELS, 0.85), hostNetwork=host_network, **spec)

    def toleration(self):
        effect = self.choice([None, None, *EFFECTS])
        seconds = self.choice([None, 0, 60]) if effect == "NoExecute" else None
        if self.chance(0.15):
            return m.toleration(effect=effect, seconds=seconds)
        key = self.choice(TAINT_KEYS)
        if self.chance(0.15):
            return {"key": key, **self.pick({"value": ["x"]}, 0.5)}
        return m.toleration(key, self.choice([None, None, "", "x", "y"]), effect, seconds=seconds)

    def container(self, free_ports, host_network):
        resources = {"requests": {}, "limits": {}}
        for name, amounts in AMOUNTS.items():
            if self.chance(0.35 if name in ("cpu", "memory") else 0.06):
                amount = self.choice(amounts)
                for part in ["limits"] if name == GPU else self.choice([["requests"], ["limits"], list(resources)]):
                    resources[part][name] = amount
        container = {"image": m.IMAGE, "resources": resources}
        if free_ports and self.chance(0.7 if host_network else 0.14):
            number = free_ports.pop()
            port = self.pick({"protocol": ["TCP", "UDP"], "hostIP": ["0.0.0.0", "127.0.0.1", "127.0.0.2"]}, 0.4)
            is_host_port = self.chance(0.3 if host_network else 0.9)
            container["ports"] = [{"containerPort": number, **port, **({"hostPort": number} if is_host_port else {})}]
        return container

    def init_container(self, free_ports, host_network):
        sidecar = self.pick({"restartPolicy": ["Always"]}, 0.5)
        # 1.29 does not count a sidecar's host ports.
        return self.container([] if sidecar and self.is_older else free_ports, host_network) | sidecar

    def pod_resources(self, containers):
        """Pod-level amounts must cover the containers', so those are made small."""
        name, small, large = self.choice([("cpu", "100m", ["1", "3"]), ("memory", "128Mi", ["1Gi", "3Gi"])])
        for part in (part for container in containers for part in container["resources"].values()):
            if name in part:
                part[name] = small
            if part.get("cpu") == "100500u":  # the API server would sum these before rounding, then refuse its own sum
                part["cpu"] = "101m"
        return {self.choice(["requests", "limits"]): {name: self.choice(large)}}

    def volume(self, number):
        # 1.29 looks at no other node if a volume names a host, so its message counts only that one.
        claims = [name for name in VOLUME_TERMS if name != "host-n1" or not self.is_older]
        claim = "missing" if self.chance(0.08) else self.choice(claims)
        return {"name": f"v{number}", "persistentVolumeClaim": {"claimName": claim}}

    def expression(self, labels, operators=("In", "In", "NotIn", "Exists", "DoesNotExist")):
        key, operator = self.choice(list(labels)), self.choice(operators)
        if operator in ("Gt", "Lt"):
            return expression("cores", operator, self.choice(["2", "8", "10", "few"]))
        return expression(key, operator, *(self.sample(labels[key], self.randint(1, 2)) if "In" in operator else ()))

    def node_term(self):
        def field():
            # 1.29 fails with an internal error on the name of a node that does not exist.
            number = self.randrange(min(5, self.size) if self.is_older else 5)
            return expression("metadata.name", self.choice(["In", "In", "NotIn"]), f"n{number}")

        if self.chance(0.2):
            return {"matchFields": [field(), field()]}
        operators = ("In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
        return self.maybe(
            matchExpressions=(0.75, lambda: self.some(lambda: self.expression(NODE_LABELS, operators), 2)),
            matchFields=(0.4, lambda: self.some(field, 2)),
        )

    def pod_selection(self, *key_fields):
        """A selector, which may be absent or empty, and perhaps label keys that narrow it."""
        if self.chance(0.05):
            return {}
        apps = {"app": POD_LABELS["app"]}
        selector = self.maybe(
            matchLabels=(0.7, lambda: self.pick(apps, 1)), matchExpressions=(0.3, lambda: [self.expression(apps)])
        )
        return {"labelSelector": selector, **self.pick({self.choice(key_fields): [["rev"]]}, 0.25)}

    def spread(self):
        constraints = []
        for key in self.sample(TOPOLOGIES, self.choice([1, 1, 2])):
            is_hard = self.chance(0.9)
            constraints.append(
                {
                    "topologyKey": key,
                    "maxSkew": self.choice([1, 1, 1, 2]),
                    "whenUnsatisfiable": "DoNotSchedule" if is_hard else "ScheduleAnyway",
                    **self.pod_selection("matchLabelKeys"),
                    **self.pick(
                        {"nodeAffinityPolicy": ["Honor", "Ignore"], "nodeTaintsPolicy": ["Honor", "Ignore"]}, 0.5
                    ),
                    **self.pick({"minDomains": [2, 3, 5]}, 0.25 * is_hard),
                }
            )
        return constraints

    def pod_term(self):
        def namespace_selector():
            # 1.34.3 misreads a selector that only excludes. One that also asks for what every namespace has is safe.
            guard = [] if self.is_older else [expression("kubernetes.io/metadata.name", "Exists")]
            return self.maybe(matchExpressions=(0.8, lambda: [self.expression({"team": ["red", "blue"]}), *guard]))

        return {
            "topologyKey": self.choice(TOPOLOGIES),
            **self.pod_selection("matchLabelKeys", "mismatchLabelKeys"),
            **self.maybe(
                namespaces=(0.2, lambda: self.sample(list(NAMESPACES), self.randint(1, 2))),
                namespaceSelector=(0.25, namespace_selector),
            ),
        }
