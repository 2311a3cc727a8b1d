"""Policy objects in a real cluster, through kubectl and helm, with only the rights that the chart gives."""

import json
import subprocess

import pytest
import yaml

from chart.release import CONFIGURATIONS, EVERY_FEATURE, NAME, exchange, of_kind, render, submit, unverified
from controlplane import manifests as m
from controlplane import tool, wait_until
from support.cli import ROOT, taintwise
from taintwise.model.policy import POLICY_VERSION

GATE = {"name": "net", "taint": m.taint("example.com/net"), "conditions": [{"type": "Net"}]}
DENY = [{"taint": {"key": "gpu"}, "action": "deny"}]
IN_BREACH = m.deployment("a", tolerations=[m.toleration("gpu")])


class Kubectl:
    def __init__(self, plane, folder):
        self.kubeconfig = plane.kubeconfig()
        self._command = [tool("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={folder / 'cache'}"]

    def __call__(self, *arguments, stdin="", check=True):
        done = subprocess.run([*self._command, *arguments], input=stdin, capture_output=True, text=True, check=False)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def apply(self, name, check=True, **sections):
        policy = {"apiVersion": POLICY_VERSION, "kind": "Policy", **sections, "metadata": {"name": name}}
        return self("apply", "-f", "-", stdin=json.dumps(policy), check=check)

    def wait(self, name, condition):
        """Returns the condition's message."""
        done = self("wait", f"policies.taintwise.dev/{name}", f"--for=condition={condition}", "--timeout=60s", "-ojson")
        policy = json.loads(done.stdout)
        assert policy["status"]["observedGeneration"] == policy["metadata"]["generation"]
        return next(each["message"] for each in policy["status"]["conditions"] if condition.startswith(each["type"]))

    def established(self):
        self("wait", "crd/policies.taintwise.dev", "--for=condition=Established")


@pytest.fixture
def kubectl(api_server, tmp_path):
    return Kubectl(api_server, tmp_path)


def taints(plane, node):
    found = plane.client.get("Node", node)["spec"].get("taints", [])
    return {each["key"] for each in found if each["key"].startswith("example.com")}


def denies(replica):
    kind = {"group": "apps", "version": "v1", "kind": "Deployment"}
    request = {"uid": "1", "kind": kind, "operation": "CREATE", "namespace": "default", "object": IN_BREACH}
    review = json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
    return not json.loads(exchange(replica.webhook_port, "POST", "/validate", review, tls=unverified())[1])["response"][
        "allowed"
    ]


def test_teams_share_a_release_and_a_bad_edit_leaves_the_last_good_version_running(api_server, install, kubectl):
    release = install(api_server, {}, watchPolicies=True)
    first = release.start()
    kubectl.apply("network", gates=[GATE], restrict=DENY, limits={"maxDisruptedNodes": 3})
    assert kubectl.wait("network", "Ready") == "Generation 1 is in force."
    api_server.client.create(m.node("a"))
    assert taints(api_server, "a") == {"example.com/net"}
    assert submit(api_server, IN_BREACH).verdict == "denied"

    kubectl.apply("apps", gates=[GATE | {"name": "mine"}])
    assert kubectl.wait("apps", "Accepted=False").startswith(
        "This policy conflicts with policy network. Both gate net and"
    )
    kubectl.apply("network", gates=[GATE | {"taint": {"key": "example.com/net"}}])
    assert kubectl.wait("network", "Stalled").startswith("gates[0].taint.effect: a taint needs an effect")

    second = release.replica()  # it has never seen the good version
    second.start()
    assert (second.metric("taintwise_leader"), second.metric("taintwise_policy_valid"), denies(second)) == (0, 0, True)
    assert first.terminate() == 0
    kubectl.apply("apps", limits={"maxDisruptedNodes": "20%"}, paused=True)
    kubectl.wait("apps", "Ready")
    assert kubectl.wait("network", "Ready=False").endswith("Generation 1 is in force.")
    assert taints(api_server, "a") == {"example.com/net"}

    def published():
        annotations = api_server.client.get("Lease", f"{NAME}-status", NAME)["metadata"]["annotations"]
        return {key: value for each in annotations.values() for key, value in json.loads(each).items()}

    wait_until(lambda: published().get("paused") and published()["limits"] and len(published()["policies"]) == 3)
    assert [(each["name"], each["conditions"][0]["status"]) for each in published()["policies"][1:]] == [
        ("apps", "True"),
        ("network", "False"),
    ]
    kubectl("delete", "policies.taintwise.dev/network")
    wait_until(lambda: not taints(api_server, "a") and not denies(second))


@pytest.mark.conformance
def test_a_file_applies_with_a_name_added_and_reads_back_the_same(kubectl, tmp_path):
    asked = ("run", "--print-policy", "-ojson", "--kubeconfig", kubectl.kubeconfig)
    kubectl("delete", "crd/policies.taintwise.dev", "--ignore-not-found")
    missing = taintwise(*asked, "--watch-policies")
    assert (missing.code, "taintwise export crd" in missing.err) == (3, True)
    kubectl("apply", "-f", "-", stdin=taintwise("export", "crd").out)
    kubectl.established()
    file = ROOT / "tests/compatibility/inputs/every-policy-key.yaml"
    sections = yaml.safe_load(file.read_text())
    kubectl("create", "-f", "-", stdin=yaml.safe_dump(sections | {"metadata": {"name": "all"}}))
    (dump := tmp_path / "dump.yaml").write_text(kubectl("get", "policies.taintwise.dev", "-oyaml").stdout)
    as_written = taintwise(*asked, "--policy", file).json
    assert taintwise(*asked, "--policy", dump).json == as_written
    assert taintwise(*asked, "--watch-policies").json["gates"] == as_written["gates"]
    kubectl.apply("odd", limits={"maxDisruptedNodes": "9% up to 2"}, gates=[GATE | {"nodeSelector": {"a": "b"}}])
    for slip, word in (({"dryrun": True}, "dryrun"), ({"stableFor": 10}, "stableFor"), ({"mode": "always"}, "mode")):
        assert word in kubectl.apply("slip", gates=[GATE | slip], check=False).stderr


@pytest.mark.conformance
def test_a_gate_moves_from_the_values_to_an_object_and_no_node_notices(api_server, install, kubectl):
    release = install(api_server, {"gates": [GATE]})
    old = release.start()
    node, secret = api_server.client.create(m.node("a")), release.secret()
    wait_until(lambda: old.logged("in sync"))
    release.upgrade(watchPolicies=True, policySections=["gates"])
    new = release.replica()
    new.start()
    assert old.terminate() == 0
    kubectl.apply("network", gates=[GATE])
    assert "conflicts with the policy files" in kubectl.wait("network", "Accepted=False")
    kubectl.apply("apps", evict={"taints": ["*"]})
    assert "does not allow `evict`" in kubectl.wait("apps", "Accepted=False")
    release.upgrade(policy={})
    new.mount_policy()
    kubectl.wait("network", "Ready")
    assert api_server.client.get("Node", "a")["spec"] == node["spec"] != {}
    assert [each for each in new.logged("action") if each["action"] != "skip"] == []
    assert (release.secret(), release.bundles()) == (secret, {secret["ca.crt"]})


def granted(values):
    manifests = render({"dryRun": False, **values})
    rules = [rule for role in of_kind(manifests, "ClusterRole") for rule in role["rules"]]
    hooks = {hook["name"] for each in of_kind(manifests, *CONFIGURATIONS) for hook in each["webhooks"]}
    return hooks | {(resource, verb) for rule in rules for resource in rule["resources"] for verb in rule["verbs"]}


@pytest.mark.parametrize("sections", [list(EVERY_FEATURE), ["gates"], ["restrict"]], ids=str)
def test_the_chart_grants_what_the_allowed_sections_can_need_and_no_more(sections):
    own = {("policies", "list"), ("policies", "watch"), ("policies/status", "patch")}
    in_values = granted({"policy": {each: EVERY_FEATURE[each] for each in sections}})
    assert granted({"watchPolicies": True, "policySections": sections}) == in_values | own
