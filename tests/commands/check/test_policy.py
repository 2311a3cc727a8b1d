"""Roles, waivers, `restrict` and `inject`, and what a bad Policy is told."""

import json

import pytest

import taintwise
from controlplane import manifests as m
from support.cli import taintwise as command
from taintwise.policy.reading import load_policy, policy_manifest

HEADER = "apiVersion: taintwise.dev/v1alpha1\nkind: Policy\n"
STAYS = {"tolerations": [m.toleration(effect="NoExecute")]}
TAINTED = m.node("n", taints=[m.taint("team", "a")])


def test_an_annotation_waives_one_rule_and_is_counted(check):
    waiver = {"ignore.taintwise.dev/ignores-cordon": "it drains itself"}
    result = check(m.deployment("a", tolerations=[m.toleration()], annotations=waiver))
    assert ({each.rule for each in result.findings}, result.waived) == (
        {"never-fails-over", "lands-on-unhealthy-node"},
        1,
    )


@pytest.mark.parametrize(
    ("match", "waived"),
    [
        ({"name": "a"}, 1),
        ({"name": "*"}, 2),
        ({"namespace": "other"}, 0),
        ({"labels": "app=b"}, 1),
        ({"kind": "job"}, 0),
    ],
)
def test_the_policy_waives_what_it_matches(check, match, waived):
    policy = {"ignore": [{"rule": "never-fails-over", "match": match}]}
    result = check(m.deployment("a", **STAYS), m.deployment("b", **STAYS), policy=policy)
    assert (result.waived, len(result.findings)) == (waived, 2 - waived)


def test_an_annotation_outranks_the_policy_which_outranks_the_catalog(verdicts):
    policy = {"roles": [{"match": {"name": "calico-typha"}, "role": "app"}]}
    assert verdicts(m.deployment("calico-typha", **STAYS))["never-fails-over"] == "error"
    assert verdicts(m.deployment("calico-typha", **STAYS), policy=policy) == {"never-fails-over": "warning"}
    annotated = m.deployment("calico-typha", annotations={"taintwise.dev/role": "agent"}, **STAYS)
    assert verdicts(annotated, policy=policy) == {}


@pytest.mark.parametrize(
    ("taint", "manifest", "forbidden"),
    [
        ({"key": "gpu", "effect": "NoSchedule"}, m.deployment("a", tolerations=[m.toleration()]), True),
        ({"key": "gpu"}, m.deployment("a", tolerations=[m.toleration("gpu", "any", "NoExecute")]), True),
        ({"key": "gpu", "value": "a"}, m.deployment("a", tolerations=[m.toleration("gpu", "b")]), False),
        ({"key": "gpu", "effect": "NoSchedule"}, m.deployment("a", **STAYS), False),
        ({"key": "gpu"}, m.daemonset("a", tolerations=[m.toleration()]), False),
        ({"key": "gpu"}, m.deployment("a", "infra", tolerations=[m.toleration()]), False),
        ({"key": m.UNREACHABLE}, m.deployment("a"), False),
        (
            {"key": m.UNREACHABLE},
            m.pod("a", status=m.running(), tolerations=[m.toleration(m.UNREACHABLE, seconds=300)]),
            False,
        ),
    ],
)
def test_restrict_goes_by_what_is_matched(verdicts, taint, manifest, forbidden):
    policy = {"restrict": [{"taint": taint, "allow": [{"role": "agent"}, {"namespace": "infra"}]}]}
    assert ("forbidden-toleration" in verdicts(manifest, policy=policy)) is forbidden


@pytest.mark.parametrize(("dry_run", "expected"), [(False, {}), (True, {"unschedulable": "error"})])
def test_inject_is_an_admission_step(verdicts, dry_run, expected):
    entry = {"match": {"labels": "app=dns"}, "tolerations": [m.toleration("team")], "dryRun": dry_run}
    assert verdicts(TAINTED, m.deployment("dns"), policy={"inject": [entry]}) == expected


def test_namespace_and_selector_narrow_what_is_reported(check):
    manifests = (m.deployment("a", "one", **STAYS), m.deployment("b", "two", **STAYS))
    assert [each.object.name for each in check(*manifests, namespace="two").findings] == ["b"]
    assert [each.object.name for each in check(*manifests, selector="app in (a)").findings] == ["a"]
    with pytest.raises(taintwise.InputError, match="nothing to check"):
        check(*manifests, namespace="three")


@pytest.mark.parametrize(
    ("sections", "line", "words"),
    [
        ("gate: []", 3, "did you mean gates?"),
        ("cluster:\n  platfrom: eks", 4, "did you mean platform?"),
        ("cluster:\n  platform: aws", 4, "use one of aks, doks"),
        ("roles:\n- match: {}\n  role: boss", 5, "use one of agent, bootstrap"),
        ("gates:\n- name: a\n  taint: {key: k, effect: NoSchedule}\n  stableFor: soon", 6, "not a duration"),
        ("gates:\n- name: a\n  taint: {key: k}", 5, "needs an effect"),
        ("gates:\n- name: a", 4, "needs the key taint"),
        ("inject:\n- match: {labels: 'a b'}\n  tolerations: [{key: k}]", 4, "not a label selector"),
        ("inject:\n- match: {}\n  tolerations:\n  - {key: k, operator: Exists, value: v}", 6, "takes no value"),
        ("inject:\n- match: {}\n  tolerations:\n  - {key: k, tolerationsSeconds: 1}", 6, "tolerationSeconds?"),
        ("ignore:\n- rule: agent-gaps", 4, "did you mean agent-gap?"),
    ],
)
def test_a_bad_policy_gets_its_line_and_a_suggestion(tmp_path, sections, line, words):
    (tmp_path / "policy.yaml").write_text(HEADER + sections + "\n")
    (tmp_path / "node.json").write_text(json.dumps(TAINTED))
    with pytest.raises(taintwise.InputError) as raised:
        taintwise.check(taintwise.load(tmp_path / "node.json", policy=tmp_path / "policy.yaml"))
    assert str(raised.value).startswith(f"{tmp_path / 'policy.yaml'}:{line}: ")
    assert words in str(raised.value)


def test_policies_join_their_lists_and_read_back_the_same(tmp_path):
    (tmp_path / "a.yaml").write_text(HEADER + "exclude: [a]\ncluster: {platform: eks, complete: true}\n")
    gate = "gates: [{name: g, taint: {key: k, effect: NoExecute}, evictAfter: 90s, nodeSelector: 'a in (b,c),!d'}]\n"
    (tmp_path / "b.yaml").write_text(
        HEADER + "exclude: [b]\ncluster: {platform: gke}\nlimits: {maxDisruptedNodes: 3}\n" + gate
    )
    policy = load_policy([tmp_path / "a.yaml", tmp_path / "b.yaml"]).policy
    assert (policy.exclude, policy.cluster.platform, policy.cluster.complete) == (("a", "b"), "gke", True)
    (tmp_path / "c.json").write_text(json.dumps(policy_manifest(policy)))
    assert load_policy([tmp_path / "c.json"]).policy == policy


def test_taintwise_yaml_in_the_working_folder_is_the_default(check, tmp_path):
    (tmp_path / "taintwise.yaml").write_text(HEADER + "ignore: [{rule: never-fails-over}]\n")
    assert check(m.deployment("a", **STAYS)).waived == 1


@pytest.mark.parametrize("word", ["y", "No", "on", "1e3", "0o17", "~", "2026-01-01"])
def test_a_printed_policy_loads_as_the_same_policy(tmp_path, word):
    given, printed = tmp_path / "given.yaml", tmp_path / "printed.yaml"
    given.write_text(HEADER + f'exclude: ["{word}"]\n')
    printed.write_text(command("run", "--print-policy", "--policy", given).out)
    assert load_policy([printed]).policy.exclude == (word,)


def test_out_of_service_without_fencing_is_an_error(check):
    taint = m.taint("node.kubernetes.io/out-of-service", "nodeshutdown", "NoExecute")
    problem = {"name": "gone", "when": [{"type": "Ready", "status": "Unknown"}], "taint": taint}
    [finding] = check(m.node("n"), policy={"problems": [problem]}).findings
    assert (finding.rule, finding.severity, "powered off" in finding.message) == ("invalid-policy", "error", True)


@pytest.mark.parametrize(("entry", "is_found"), [(m.toleration(), True), (m.toleration("team"), False)])
@pytest.mark.parametrize("written", [[m.deployment("coredns", "kube-system")], []], ids=["own", "the platform's"])
def test_what_inject_gives_is_judged_and_laid_to_it(check, written, entry, is_found):
    pools = {"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig", "managedNodeGroups": [{"name": "a"}]}
    policy = {"inject": [{"match": {"name": "coredns"}, "tolerations": [entry]}]}
    findings = check(pools | {"metadata": {"name": "c"}}, *written, policy=policy).findings
    assert ["inject" in each.hint for each in findings if each.rule == "ignores-cordon"] == [True] * is_found
