"""The controller's Prometheus metrics. Gauges about the cluster are computed at each scrape, so they cannot drift."""

from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from taintwise.controller.logs import log
from taintwise.model.nodes import Node
from taintwise.reconcile.actions import Action, Verb
from taintwise.reconcile.node_record import record_of


class Metrics(Collector):
    """The metrics of one process, in a registry of their own."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        # The manager replaces these two sources. They return nothing unless this process is the leader.
        self.nodes: Callable[[], Iterable[Node]] = tuple
        self.skips: Callable[[], Iterable[Action]] = tuple
        labels = ["action", "rule", "dry_run"]
        self.actions = Counter(
            "taintwise_actions",
            "Actions that the controller took. An action that it had to skip is counted once, when the skip begins.",
            labels,
            registry=registry,
        )
        self.evictions = Counter(
            "taintwise_evictions",
            "Eviction requests, by the API server's reply, such as evicted, blocked or refused.",
            ["outcome"],
            registry=registry,
        )
        self.conflicts = Counter(
            "taintwise_write_conflicts",
            "Writes that failed because the object had changed since it was read.",
            registry=registry,
        )
        self.errors = Counter(
            "taintwise_write_errors", "Writes that failed for any reason other than a conflict.", registry=registry
        )
        self.leader = Gauge(
            "taintwise_leader",
            "1 if this process is the leader, which makes the changes. Otherwise 0.",
            registry=registry,
        )
        self.ready = Gauge(
            "taintwise_ready",
            "1 if this process has an up-to-date view of the cluster. Otherwise 0.",
            registry=registry,
        )
        self.policy_valid = Gauge(
            "taintwise_policy_valid",
            "1 if the policy files are valid. 0 if they were rejected and the last valid policy is in use.",
            registry=registry,
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def report(self, action: Action) -> None:
        """Count the action and write it to the log."""
        self.actions.labels(action.verb.value, action.rule, str(action.dry_run).lower()).inc()
        write = log.warning if action.alarm and action.verb is Verb.SKIP else log.info
        write("action", **{key: value for key, value in action.fields().items() if value is not None})

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Compute the gauges from the nodes' records and the current skips. Each scrape calls this method.

        A *record* is the controller's annotation on a node. A *skip* is an action that was not taken.
        """
        records = [record_of(node) for node in self.nodes()]
        closed_gates = []
        problems = []
        for record in records:
            for name, gate in record.gates.items():
                if gate.shut_since is not None:
                    closed_gates.append((name,))
            for name, problem in record.problems.items():
                problems.append((name, problem.drain or "none"))
        disrupted = sum(record.is_disrupted for record in records)
        alarms = [(skip.alarm, skip.rule) for skip in self.skips() if skip.alarm]

        yield GaugeMetricFamily(
            "taintwise_disrupted_nodes", "Nodes that count against the policy's limits now.", disrupted
        )
        yield _tally(
            "taintwise_gate_shut_nodes", "Nodes on which the readiness gate is closed.", ["gate"], closed_gates
        )
        yield _tally(
            "taintwise_problem_nodes",
            "Nodes that have the problem, by the state of their drain: none, draining, drained or failed.",
            ["problem", "drain"],
            problems,
        )
        yield _tally(
            "taintwise_alarms",
            "Nodes or pods that need attention from a person now, by alarm.",
            ["reason", "rule"],
            alarms,
        )


def _tally(name: str, help_text: str, labels: list[str], rows: Iterable[tuple[str, ...]]) -> GaugeMetricFamily:
    """Build a gauge that counts how often each row of label values occurs."""
    family = GaugeMetricFamily(name, help_text, labels=labels)
    for row, count in Tally(rows).items():
        family.add_metric(row, count)
    return family
