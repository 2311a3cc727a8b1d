"""A real controller with something to show for every metric, and for every field of a node's record."""

import json
import ssl

from prometheus_client.parser import text_string_to_metric_families

from chart.release import exchange
from compatibility.surface import INPUTS, key_paths
from controlplane import free_port, wait_until
from controlplane import manifests as m
from support.cli import taintwise
from support.controller import Controller, has, leaving, owned_pod, record

GATE = "example.com/net"


def _populate(plane):
    agent = plane.client.create(m.daemonset("agent", tolerations=[m.toleration()]))
    sick = [m.condition("KernelDeadlock", True)]
    plane.add_nodes(
        m.node("booting", taints=[m.taint(GATE)]),
        m.node("serving"),
        m.node("draining", conditions=sick),
        m.node("deleted", conditions=sick),
    )
    for node in ("serving", "draining", "deleted"):
        options = {"node": node, "owner": agent, "labels": {"app": "agent"}, "tolerations": [m.toleration()]}
        plane.client.create(m.pod(f"agent-{node}", status=m.running(), **options))
    plane.client.create(owned_pod("web", "draining"))


def busy_controller(plane, folder):
    """Start it, and later call `finish`."""
    _populate(plane)
    certificate, key = plane.ca.issue("webhook")
    port = free_port()
    flags = ["--webhook-host=127.0.0.1", f"--webhook-port={port}"]
    flags += [f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}"]
    controller = Controller(folder, plane.kubeconfig(), (INPUTS / "controller.yaml").read_text(), flags)
    controller.webhook_port = port
    return controller


def wait_for_work(plane):
    wait_until(lambda: leaving(plane) and has(plane, "deleted", "example.com/broken"))
    wait_until(lambda: record(plane, "booting") and record(plane, "serving"))


def routes_and_metrics(plane, controller):
    wait_for_work(plane)
    wait_until(lambda: any(skip.get("alarm") == "GateStuck" for skip in controller.actions("skip")))
    tls = ssl.create_default_context(cafile=plane.ca.file)
    pod = m.pod("a", tolerations=[m.toleration("gpu")])
    request = {"uid": "1", "kind": {"group": "", "version": "v1", "kind": "Pod"}, "operation": "CREATE", "object": pod}
    review = json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
    wait_until(lambda: exchange(controller.webhook_port, "GET", "/readyz", tls=tls)[0] == 200)
    lines = {"webhook GET /readyz"}
    for path in ("/mutate", "/validate"):
        lines.add(f"webhook POST {path} {exchange(controller.webhook_port, 'POST', path, review, tls=tls)[0]}")
    lines |= {f"GET {path} {controller.status(path)}" for path in ("/metrics", "/healthz", "/readyz")}
    for family in text_string_to_metric_families(exchange(controller.port, "GET", "/metrics")[1].decode()):
        if family.name.startswith("taintwise_") and not family.name.endswith("_created"):
            lines.add(f"{family.name} is a {family.type}")
            lines |= {f"{each.name} has the label {label}" for each in family.samples for label in each.labels}
    return lines | {f"an action's log line has {key}" for entry in controller.actions() for key in entry}


def status_and_override_keys(plane):
    """Return the JSON keys of `override` and `status`. Call it last, because it leaves the controller paused."""

    def run(*arguments):
        done = taintwise(*arguments, "--kubeconfig", plane.kubeconfig(), "-o", "json")
        assert done.code == 0, done.err
        return done.json

    run("override", "hold", "serving")
    lines = {f"override: {path}" for path in key_paths(run("override", "pause", "serving"))}  # it replaces the hold
    run("override", "pause")
    return lines | {f"status: {path}" for path in key_paths(run("status"))}
