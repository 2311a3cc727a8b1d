"""`taintwise drain` takes kubectl's flags in the forms that runbooks have."""

import json
import time

import pytest
from typer.testing import CliRunner

from commands.drain.admission import admission
from commands.drain.runbook_support import deny_evictions_of, entries, nodes_of, run_drain
from commands.drain.support import cordoned, start_on
from controlplane import manifests as m
from support.cli import taintwise
from support.reconcile import node, pod
from taintwise.cli.main import COMMANDS, build_app
from taintwise.model.errors import InputError

slow = pytest.mark.conformance
ZONE = "topology.kubernetes.io/zone"


@pytest.fixture
def rehearse(tmp_path):
    """Rehearse a drain of a dump with one bare pod, which has an emptyDir, on node a."""
    objects = [
        node("a", labels={ZONE: "east"}),
        node("b", labels={ZONE: "west"}),
        pod("bare", "a", volumes=[{"name": "scratch", "emptyDir": {}}]),
    ]
    dump = tmp_path / "dump.json"
    dump.write_text(json.dumps({"kind": "List", "items": objects}))
    return lambda *arguments: CliRunner().invoke(build_app(("drain",)), ["drain", "-f", str(dump), *arguments])


@pytest.mark.parametrize(
    ("flags", "refused_for"),
    [
        ("a --dry-run --force=true --delete-emptydir-data=true --ignore-daemonsets=true", []),
        ("--dry-run a --force --delete-emptydir-data=false", ["emptydir"]),
        ("a --dry-run=client --force --force=false --delete-emptydir-data=1", ["lost"]),
        ("a --dry-run=true --force=False --force --disable-eviction=false", ["emptydir"]),
        ("a --dry-run --reason --force --delete-emptydir-data", ["lost"]),
        (f"-l={ZONE}=east --dry-run -n=shop --chunk-size=0 --request-timeout=30 --force", ["emptydir"]),
        ("--zone east --dry-run -n shop --skip-wait-for-delete-timeout 60 --request-timeout 1m --force", ["emptydir"]),
    ],
)
def test_each_form_of_a_flag_means_what_it_means_to_kubectl(rehearse, flags, refused_for):
    result = rehearse(*flags.split(), "-o=json")
    report = json.loads(result.stdout)
    assert [risk["outcome"] for risk in report["risks"] if not risk["accepted"]] == refused_for
    assert (result.exit_code, report["nodes"][0]["node"]) == (len(refused_for), "a")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dry-run", "--disable-eviction"], "--disable-eviction is not supported.*PodDisruptionBudgets"),
        (["--dry-run", "--disable-eviction=true"], "--disable-eviction is not supported"),
        (["--dry-run=none"], "-f needs --dry-run"),
        (["--dry-run=server"], "-f needs --dry-run"),
        (["--dry-run="], "client, server or none"),
        (["--dry-run", "--exec", " "], "--exec is empty"),
        (["--dry-run", "--accept=limit"], "limits"),
        (["--dry-run", "--as", "eve\r\nImpersonate-Group: x"], "control character"),
    ],
)
def test_a_flag_that_cannot_work_is_refused_with_the_reason(rehearse, flags, message):
    with pytest.raises(InputError, match=message):
        raise rehearse("a", *flags).exception


def test_a_boolean_flag_with_another_value_is_a_usage_error(rehearse):
    result = rehearse("a", "--dry-run", "--force=no")
    assert (result.exit_code, "--force=true or --force=false" in result.output) == (2, True)


def test_a_clean_dry_run_lists_the_pods(rehearse):
    lines = rehearse("a", "--dry-run", "--force", "--delete-emptydir-data").stdout.splitlines()
    assert [line.split() for line in lines[:2]] == [["NODE", "POD", "OUTCOME"], ["a", "default/bare", "lost"]]


def test_every_command_that_reaches_a_cluster_can_impersonate():
    for command in COMMANDS:
        help_text = CliRunner().invoke(build_app((command,)), [command, "--help"]).stdout
        assert ("--as-group" in help_text) == ("--kubeconfig " in help_text), command


@slow
@pytest.mark.parametrize("command", ["check", "status", "snapshot", "drain a", "override hold a", "simulate drain a"])
def test_a_command_has_only_the_rights_of_the_impersonated_user(api_server, command):
    api_server.client.create(m.node("a"))
    arguments = [*command.split(), "--kubeconfig", api_server.kubeconfig(), "--as=nobody"]
    assert taintwise(*arguments).code == 3
    assert taintwise(*arguments, "--as-group=system:masters", "--as-uid=7").code != 3


@slow
def test_a_line_from_a_runbook_drains_the_node(cluster):
    start_on(cluster, "a", m.deployment("web"), m.pod("bare"), others=["b"], pods=2)
    flags = (
        "--force=true --ignore-daemonsets=true --delete-emptydir-data=true --chunk-size=1 --request-timeout=20s -n x"
    )
    for kind in ("client", "server"):
        assert run_drain(cluster, "a", *flags.split(), f"--dry-run={kind}").code == 0
        assert (cordoned(cluster), nodes_of(cluster, "web")) == ([], ["a"])
    assert run_drain(cluster, "a", *flags.split(), "--dry-run=none").code == 0
    assert (cordoned(cluster), nodes_of(cluster, "web")) == (["a"], ["b"])


@slow
@pytest.mark.parametrize(("timeout", "gives_up"), [("2s", True), ("30", False)])
def test_request_timeout_ends_the_wait_for_a_slow_reply(api_server, timeout, gives_up):
    api_server.client.create_all([m.node("a"), m.node("b"), m.pod("bare", node="a", status=m.running())])
    with admission(api_server, "pods/eviction", "CREATE", lambda request: time.sleep(5)):
        done = run_drain(api_server, "a", "--force", "--dry-run=server", f"--request-timeout={timeout}")
    assert done.code == (3 if gives_up else 0), done.out + done.err
    assert ("did not answer in time" in done.err) == gives_up


@slow
def test_a_server_side_dry_run_finds_an_eviction_that_admission_denies(cluster):
    start_on(cluster, "a", m.deployment("web"), others=["b"], pods=1)
    deny_evictions_of(cluster, "web")
    done = run_drain(cluster, "a", "--dry-run=server")
    assert (done.code, "ask the team first" in done.err, cordoned(cluster)) == (3, True, [])


@slow
def test_skip_wait_for_delete_timeout_ends_the_wait_for_a_pod_that_a_finalizer_holds(cluster):
    held = m.pod("held")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    start_on(cluster, "a", held, others=["b"], pods=1)
    cluster.kubelet.go_silent("a")  # otherwise the pod would end, and a drain does not wait for a pod that has ended
    try:
        done = run_drain(cluster, "a", "--force", "--grace-period=1", "--skip-wait-for-delete-timeout=1")
    finally:
        cluster.client.patch("Pod", "held", {"metadata": {"finalizers": None}})
    assert done.code == 0
    assert any(word == "skip" and "--skip-wait-for-delete-timeout" in text for word, text in entries(done.out))
