"""A generated cluster in a file, and the commands that read it, each judged by the planted faults."""

import os
import sys
from collections import defaultdict

from bench.generator import write_dump
from bench.measuring import TAINTWISE, run
from bench.rows import expect

_BLANKET_RULES = ("ignores-cordon", "never-fails-over", "lands-on-unhealthy-node")
_ZONE = "zone-0"


class Dump:
    def __init__(self, path, size, form):
        self.path = path
        with path.open("wb") as stream:
            self.truth = write_dump(stream, size, form)
            stream.flush()
            os.fsync(stream.fileno())  # or the disk would be busy with it during a measurement

    @property
    def megabytes(self):
        return self.path.stat().st_size / 1e6

    def json_load(self):
        return run(sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", self.path)

    def check(self):
        def judge(report):
            found = defaultdict(list)
            for finding in report["findings"]:
                found[finding["rule"]] += (
                    finding["pods"] if finding["rule"] == "violates-taint" else [finding["object"]]
                )
            planted = {"violates-taint": self.truth.violators, "unschedulable": self.truth.stranded}
            planted |= dict.fromkeys(_BLANKET_RULES, self.truth.blanket)
            for rule in {*found, *planted}:
                expect(rule, found[rule], planted.get(rule, ()))

        return self._taintwise(judge, "check")

    def explain(self):
        _, namespace, name = min(self.truth.stranded).split("/")

        def judge(report):
            expect("the feasible nodes of a stranded Deployment", report["feasibleNodes"], ())
            filters = [{blocker["filter"] for blocker in group["blockers"]} for group in report["groups"]]
            expect("its pool is closed by taints alone", [{"TaintToleration"} in filters], [True])

        return self._taintwise(judge, "explain", f"deployment/{name}", "-n", namespace)

    def fail_zone(self):
        def judge(report):
            there = (
                pod for node, pods in self.truth.pods_on.items() if self.truth.zones[node] == _ZONE for pod in pods
            )
            planted = [(pod, "stuck" if pod in self.truth.blanket_pods else "moves") for pod in there]
            expect("the fates in a failed zone", [(each["pod"], each["outcome"]) for each in report["pods"]], planted)

        return self._taintwise(judge, "simulate", "fail", "--zone", _ZONE)

    def drain_each(self):
        def judge(report):
            found = [
                (node["node"], each["pod"], each["outcome"]) for node in report["nodes"] for each in node["harmed"]
            ]
            harmed = (
                (node, pod) for node, pods in self.truth.pods_on.items() for pod in pods & self.truth.blanket_pods
            )
            expect("the harm of each drain", found, [(node, pod, "may-return") for node, pod in harmed])

        return self._taintwise(judge, "simulate", "drain", "--each")

    def _taintwise(self, judge, *arguments):
        return run(*TAINTWISE, *arguments, "-f", self.path, "-o", "json", exit_code=1, judge=judge)
