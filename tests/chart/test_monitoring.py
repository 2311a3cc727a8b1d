"""The alerts and the dashboard's queries, as Prometheus' own promtool evaluates them."""

import json
import re
import subprocess

import pytest

from chart.release import of_kind, render
from controlplane.binaries import promtool
from support.cli import ROOT

PAGE = "https://wiki.example.com/alarms"
VALUES = {"metrics": {"alerts": {"enabled": True, "runbookUrl": PAGE}, "dashboard": {"enabled": True}}}
OURS = {"namespace": "taintwise", "service": "taintwise-metrics"}
HEALTHY = {
    "taintwise_leader": "1x130",
    "taintwise_ready": "1x130",
    "taintwise_policy_valid": "1x130",
    "taintwise_write_errors_total": "3x130",
    'taintwise_webhook_reviews_total{outcome="allowed"}': "0+9x130",
    "taintwise_webhook_certificate_expiry_seconds": "9000000x130",
}
# For each alert: the series that goes wrong, the minute before which it must be silent, its labels, and its section.
FAULTS = {
    "TaintwiseHasNoLeader": ("taintwise_leader", "0x130", 5, {}, "no-controller-is-alive"),
    "TaintwiseCannotWatch": ("taintwise_ready", "0x130", 10, OURS, "it-cannot-watch"),
    "TaintwisePolicyRefused": ("taintwise_policy_valid", "0x130", 5, OURS, "the-policy-is-refused"),
    "TaintwiseNeedsAPerson": (
        'taintwise_alarms{reason="GateStuck",rule="gate/net"}',
        "2x130",
        5,
        {"reason": "GateStuck", "rule": "gate/net"},
        "gatestuck",
    ),
    "TaintwiseWritesFail": ("taintwise_write_errors_total", "0+1x130", 15, OURS, "writes-fail"),
    "TaintwiseReviewsFail": (
        'taintwise_webhook_reviews_total{outcome="failed"}',
        "0+1x130",
        15,
        OURS | {"outcome": "failed"},
        "reviews-fail",
    ),
    "TaintwiseCertificateEnds": (
        "taintwise_webhook_certificate_expiry_seconds",
        "90000x130",
        60,
        OURS,
        "the-certificate-ends",
    ),
}


@pytest.fixture
def evaluate(tmp_path):
    def run(groups, tests):
        (tmp_path / "rules.yaml").write_text(json.dumps({"groups": groups}))
        (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": ["rules.yaml"], "tests": tests}))
        for arguments in (["check", "rules", "rules.yaml"], ["test", "rules", "tests.yaml"]):
            done = subprocess.run([promtool(), *arguments], cwd=tmp_path, capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stdout + done.stderr

    return run


def series(values, namespace="taintwise"):
    ours = f'namespace="{namespace}",service="taintwise-metrics"'
    names = (name.replace("}", f",{ours}}}") if "{" in name else f"{name}{{{ours}}}" for name in values)
    return [{"series": name, "values": each} for name, each in zip(names, values.values(), strict=True)]


def test_each_alert_fires_for_its_own_fault_alone_and_only_after_its_time(evaluate):
    [groups] = [each["spec"]["groups"] for each in of_kind(render(VALUES), "PrometheusRule")]
    rules = {rule["alert"]: rule for rule in groups[0]["rules"]}
    assert rules.keys() == FAULTS.keys()
    elsewhere = series({name: values for name, values, *_ in FAULTS.values()} | {"taintwise_leader": "1x130"}, "other")
    tests = []
    for alert, (name, values, minutes, labels, section) in FAULTS.items():
        summary = re.sub(r"{{ \$labels\.(\w+) }}", r"{\1}", rules[alert]["annotations"]["summary"]).format(**labels)
        annotations = {"summary": summary, "runbook_url": f"{PAGE}#{section}"}
        firing = [{"exp_labels": labels | rules[alert]["labels"], "exp_annotations": annotations}]
        checks = [{"alertname": alert, "eval_time": f"{minutes - 1}m"}]
        checks += [{"alertname": each, "eval_time": "65m", "exp_alerts": firing * (each == alert)} for each in rules]
        inputs = series(HEALTHY | {name: values}) + elsewhere
        tests.append({"interval": "1m", "input_series": inputs, "alert_rule_test": checks})
    evaluate(groups, tests)


def controller_alarms():
    """Return the names of the alarms that the controller's source raises, such as GateStuck."""
    source = ROOT / "src/taintwise"
    alarms = set()
    for path in [*(source / "controller").rglob("*.py"), *(source / "reconcile").rglob("*.py")]:
        # `taintwise drain` serves no metrics, so no alert links to its alarm.
        if path.is_relative_to(source / "reconcile/drain"):
            continue
        for line in path.read_text().splitlines():
            if re.search(r"alarm|Backoff\(", line, re.IGNORECASE):
                alarms.update(re.findall(r'"((?:[A-Z][a-z]+){2,})"', line))
    return alarms


def test_each_alert_and_each_alarm_has_its_section():
    headings = re.findall(r"^#+ (.*)", (ROOT / "docs/on-call/alarms.md").read_text(), re.MULTILINE)
    alarms = controller_alarms()
    # Each of these is raised in a different way, so together they show that the search still works.
    assert alarms >= {"GateStuck", "EvictionBlocked", "EvictionImpossible", "ReplacementReturned"}
    wanted = {section for *_, section in FAULTS.values()} | {alarm.lower() for alarm in alarms}
    assert wanted - {each.lower().replace(" ", "-") for each in headings} == set()


def test_every_query_of_the_dashboard_gives_a_result(evaluate):
    [holder] = [
        each for each in of_kind(render(VALUES), "ConfigMap") if "grafana_dashboard" in each["metadata"]["labels"]
    ]
    panels = json.loads(holder["data"]["taintwise.json"])["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    names = {name for query in queries for name in re.findall(r"taintwise_\w+", query)}
    documented = (ROOT / "docs/reference/metrics.md").read_text()
    assert [name for name in names if f"`{name.removesuffix('_bucket')}`" not in documented] == []
    inputs = series({name + '{le="+Inf"}' * name.endswith("_bucket"): "1+1x10" for name in names})
    filled = (query.replace("$namespace", "taintwise").replace("$__rate_interval", "5m") for query in queries)
    one = [{"labels": "{}", "value": 1}]
    checks = [{"expr": f"count({query})", "eval_time": "9m", "exp_samples": one} for query in filled]
    evaluate([], [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}])
