import json

import pytest

import taintwise as package
from controlplane import manifests as m
from support.cli import taintwise
from taintwise.commands.check.ci_reports.sarif import check_sarif

STAYS = {"tolerations": [m.toleration(effect="NoExecute")]}


@pytest.fixture
def check(gateway_example):
    assert taintwise("check", "apps", "--baseline", "known.json", "--write-baseline", cwd=gateway_example).code == 0
    return lambda *more: taintwise("check", "apps", "--baseline", "known.json", *more, cwd=gateway_example)


def test_only_a_new_finding_fails_though_lines_have_moved(check, gateway_example):
    file = gateway_example / "apps" / "gateway.yaml"
    file.write_text("# moved\n\n" + file.read_text())
    assert check().out.endswith("No new findings in 1 workload and 3 nodes (3 in the baseline).\n")
    (gateway_example / "apps" / "new.json").write_text(json.dumps(m.deployment("new", **STAYS)))
    done = check("-o", "json", "--fail-on", "warning")
    assert (done.code, [each["object"] for each in done.json["findings"]]) == (1, ["Deployment/default/new"])


def test_an_entry_that_no_longer_occurs_is_reported(check, gateway_example):
    file = gateway_example / "apps" / "gateway.yaml"
    file.write_text(file.read_text().replace("- operator: Exists", "- {operator: Exists, effect: NoSchedule}"))
    assert [each["rule"] for each in check("-o", "json").json["staleBaselineEntries"]] == ["never-fails-over"]
    assert "The finding never-fails-over on Deployment/edge/gateway in" in check().out
    assert "no longer occurs. You can remove it from the baseline." in " ".join(check().out.split())


@pytest.mark.parametrize("toleration", ["- operator: [Exists", "- key: ${TAINT}"], ids=["broken", "not checked"])
def test_an_entry_whose_file_could_not_be_checked_is_not_called_fixed(check, gateway_example, toleration):
    file = gateway_example / "apps" / "gateway.yaml"
    file.write_text(file.read_text().replace("- operator: Exists", toleration))
    assert check("-o", "json").json["staleBaselineEntries"] == []


def test_a_finding_that_has_become_more_severe_is_new(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(m.deployment("a", **STAYS)))
    assert taintwise("check", "a.json", "--write-baseline", "--baseline", "known.json", cwd=tmp_path).code == 0
    (tmp_path / "a.json").write_text(json.dumps(m.deployment("a", priorityClassName="system-node-critical", **STAYS)))
    assert taintwise("check", "a.json", "--baseline", "known.json", cwd=tmp_path).code == 1


def test_it_does_not_depend_on_the_working_folder(check, gateway_example):
    assert taintwise("check", ".", "--baseline", "../known.json", cwd=gateway_example / "apps").code == 0
    assert taintwise("check", gateway_example, "--baseline", gateway_example / "known.json").code == 0


def test_the_first_format_is_still_read(gateway_example):
    entry = {
        "file": "apps/gateway.yaml",
        "object": "Deployment/edge/gateway",
        "rule": "ignores-cordon",
        "severity": "error",
    }
    (gateway_example / "v1.json").write_text(json.dumps({"version": 1, "baseline": [entry]}))
    summary = taintwise("check", "apps", "--baseline", "v1.json", "-o", "json", cwd=gateway_example).json["summary"]
    assert (summary["baselined"], summary["errors"]) == (1, 2)


def test_nothing_is_lost_by_writing_one(check, gateway_example):
    manifest, known = gateway_example / "apps" / "nodes.yaml", gateway_example / "known.json"
    before = manifest.read_text(), known.read_text()
    done = taintwise("check", "apps", "--write-baseline", "--baseline", manifest, cwd=gateway_example)
    assert (done.code, "not a baseline" in done.err) == (2, True)
    (gateway_example / "apps" / "gateway.yaml").write_text("apiVersion: v1\nkind: Pod\n  broken: [\n")
    assert check("--write-baseline").code == 2
    assert (manifest.read_text(), known.read_text()) == before


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2, "baseline": []}', '{"version": 1, "baseline": [{}]}'])
def test_a_bad_baseline_is_bad_input(gateway_example, text):
    (gateway_example / "bad.json").write_text(text)
    done = taintwise("check", "apps", "--baseline", "bad.json", cwd=gateway_example)
    assert (done.code, done.err.startswith("bad.json:1: ")) == (2, True)


GPU, PAYMENTS = ({"key": key, "operator": "Exists"} for key in ("gpu", "payments"))
POLICY = {"apiVersion": "taintwise.dev/v1alpha1", "kind": "Policy"}
POLICY["restrict"] = [{"taint": {"key": key}, "allow": [{"role": "critical"}]} for key in ("gpu", "payments")]


def web(*tolerations):
    return m.deployment("web", tolerations=list(tolerations))


def agent_and_pools(*names):
    taint = {"key": "gpu", "effect": "NoSchedule"}
    spec = {"template": {"spec": {"taints": [taint]}}}
    pools = [
        {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": n}, "spec": spec} for n in names
    ]
    return [m.deployment("agent") | {"kind": "DaemonSet"}, *pools]


def checked(folder, objects):
    (folder / "all.json").write_text("\n".join(map(json.dumps, objects)))
    (folder / "policy.json").write_text(json.dumps(POLICY))
    return package.check(package.load(folder / "all.json", policy=[folder / "policy.json"]))


def rules(result):
    return [finding.rule for finding in result.findings]


CORDON = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
BAD_A, BAD_B = ({"key": key, "operator": "Exists", "value": "x"} for key in "ab")


@pytest.mark.parametrize(
    ("rule", "less", "more"),
    [
        ("forbidden-toleration", [web(GPU)], [web(PAYMENTS, GPU)]),
        ("forbidden-toleration", [web(GPU)], [web(GPU, {"key": "gpu", "value": "large"})]),
        ("invalid-toleration", [web(BAD_A)], [web(BAD_B, BAD_A)]),
        ("ignores-cordon", [web(CORDON)], [web(CORDON, {"operator": "Exists"})]),
        ("agent-gap", agent_and_pools("a"), agent_and_pools("b", "a")),
    ],
)
def test_a_second_cause_is_new_but_fixing_one_of_two_is_not(tmp_path, rule, less, more):
    known, fingerprints = tmp_path / "known.json", []
    for recorded, current, is_new in ((less, more, True), (more, less, False)):
        package.write_baseline(checked(tmp_path, recorded), known)
        result = checked(tmp_path, current)
        assert (rule in rules(package.apply_baseline(result, known))) is is_new
        results = json.loads(check_sarif(result))["runs"][0]["results"]
        fingerprints += [entry["partialFingerprints"] for entry in results if entry["ruleId"] == rule]
    assert fingerprints[0] != fingerprints[1]


def test_another_breach_in_place_of_the_recorded_breach_is_new(tmp_path):
    package.write_baseline(checked(tmp_path, [web(GPU)]), tmp_path / "known.json")
    result = package.apply_baseline(checked(tmp_path, [web(PAYMENTS)]), tmp_path / "known.json")
    assert "forbidden-toleration" in rules(result)


@pytest.mark.parametrize(("tolerations", "is_new"), [([GPU], False), ([GPU, PAYMENTS], True)])
def test_an_entry_without_causes_hides_one_breach_but_not_two(tmp_path, tolerations, is_new):
    entry = {"file": "all.json", "object": "Deployment/default/web", "rule": "forbidden-toleration"}
    (tmp_path / "old.json").write_text(json.dumps({"version": 1, "baseline": [entry | {"severity": "error"}]}))
    result = package.apply_baseline(checked(tmp_path, [web(*tolerations)]), tmp_path / "old.json")
    assert ("forbidden-toleration" in rules(result)) is is_new
    assert ("old-baseline" in [assumption.kind for assumption in result.assumptions]) is not is_new


@pytest.mark.parametrize("annotation", ["ignore.taintwise.dev/forbidden-toleration", "taintwise.dev/role"])
def test_no_annotation_clears_a_breach(tmp_path, annotation):
    workload = web(GPU)
    workload["metadata"]["annotations"] = {annotation: "critical"}
    assert "forbidden-toleration" in rules(checked(tmp_path, [workload]))


def node_with(taint):
    node = m.node("one")
    node["spec"] = {"taints": [taint]}
    return [node, web()]


def pool_with(taint):
    spec = {"template": {"spec": {"taints": [taint]}}}
    return [{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "pool"}, "spec": spec}, web()]


def gate_with(taint_key, daemon_set):
    gate = {"name": "cni", "daemonSets": [daemon_set], "taint": {"key": taint_key, "effect": "NoSchedule"}}
    return [POLICY | {"gates": [gate]}, m.deployment("agent") | {"kind": "DaemonSet"}]


@pytest.mark.parametrize(
    ("rule", "objects_with_fault"),
    [
        ("invalid-taint", lambda name: node_with({"key": name, "effect": "NO_SCHEDULE"})),
        ("invalid-taint", lambda name: pool_with({"key": name, "effect": "NO_SCHEDULE"})),
        ("invalid-taint", lambda name: pool_with({"key": name, "value": "a b", "effect": "NoSchedule"})),
        ("unknown-field", lambda name: node_with({"key": name, "vaule": "x", "effect": "NoSchedule"})),
        ("unknown-field", lambda name: pool_with({"key": name, "vaule": "x", "effect": "NoSchedule"})),
        ("invalid-policy", lambda name: gate_with("example.com/cni", f"default/{name}")),
        ("invalid-policy", lambda name: gate_with(f"example.com/{name}", "default/agent")),
    ],
)
def test_a_fault_in_place_of_the_recorded_fault_is_new(tmp_path, rule, objects_with_fault):
    known = tmp_path / "known.json"
    package.write_baseline(checked(tmp_path, objects_with_fault("first")), known)
    assert rule not in rules(package.apply_baseline(checked(tmp_path, objects_with_fault("first")), known))
    assert rule in rules(package.apply_baseline(checked(tmp_path, objects_with_fault("second")), known))


def test_a_repeated_key_in_another_toleration_is_new(tmp_path):
    def checked_with(key):
        text = json.dumps(web({"key": key, "operator": "Exists"}))
        repeated = text.replace('"operator"', '"operator": "Equal", "operator"')
        (tmp_path / "web.yaml").write_text(f"# YAML, because JSON is not checked for repeated keys\n{repeated}")
        return package.check(package.load(tmp_path / "web.yaml"))

    known = tmp_path / "known.json"
    package.write_baseline(checked_with("first"), known)
    assert "duplicate-key" not in rules(package.apply_baseline(checked_with("first"), known))
    assert "duplicate-key" in rules(package.apply_baseline(checked_with("second"), known))
