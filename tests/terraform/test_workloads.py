"""The Kubernetes provider's workload resources, from source and from a plan."""

import pytest

from support.terraform import plan, resource, state

POD_SPEC = """spec {
  container { name = "main" }
  BODY
}"""
TEAM = 'toleration {\n key = "team"\n value = "search"\n effect = "NoSchedule"\n}'
TEMPLATE = f'template {{\n metadata {{ labels = {{ app = "web" }} }}\n {POD_SPEC}\n}}'
SPECS = {
    "deployment_v1": ("Deployment", f"spec {{\n{TEMPLATE}\n}}"),
    "daemonset": ("DaemonSet", f"spec {{\n{TEMPLATE}\n}}"),
    "daemon_set_v1": ("DaemonSet", f"spec {{\n{TEMPLATE}\n}}"),
    "stateful_set": ("StatefulSet", f'spec {{\n replicas = "2"\n{TEMPLATE}\n}}'),
    "job_v1": ("Job", f"spec {{\n{TEMPLATE}\n}}"),
    "cron_job_v1": ("CronJob", f"spec {{\n job_template {{\n spec {{\n{TEMPLATE}\n}}\n}}\n}}"),
    "pod_v1": ("Pod", POD_SPEC),
}
TAINTED_NODE = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {"name": "n1", "labels": {"fast": "true"}},
    "spec": {"taints": [{"key": "team", "value": "search", "effect": "NoSchedule"}]},
}


def workload(body, resource_type="deployment_v1", name='"web"', more=""):
    spec = SPECS[resource_type][1].replace("BODY", body)
    block = f'resource "kubernetes_{resource_type}" "web" {{\n{more}\n metadata {{ name = {name} }}\n{spec}\n}}'
    return f'variable "unset" {{}}\n{block}'


@pytest.mark.parametrize("resource_type", SPECS)
def test_each_resource_type_gives_its_workload(repository, resource_type):
    cluster = repository.write({"main.tf": workload(TEAM, resource_type)}).cluster()
    [found] = cluster.workloads
    assert (str(found.ref), cluster.unread) == (f"{SPECS[resource_type][0]}/default/web", ())
    assert [(entry.key, entry.value) for entry in found.template.shape.tolerations] == [("team", "search")]


def test_a_resource_has_the_same_pod_as_its_manifest(repository):
    body = """
        node_selector = { fast = true }
        host_network  = "true"
        toleration {
          key                = "spot"
          operator           = "Exists"
          effect             = "NoExecute"
          toleration_seconds = "60"
        }
        affinity {
          node_affinity {
            required_during_scheduling_ignored_during_execution {
              node_selector_term {
                match_expressions {
                  key      = "cores"
                  operator = "In"
                  values   = [8]
                }
              }
            }
          }
        }"""
    terms = [{"matchExpressions": [{"key": "cores", "operator": "In", "values": ["8"]}]}]
    spec = {
        "containers": [{"name": "main"}],
        "nodeSelector": {"fast": "true"},
        "hostNetwork": True,
        "tolerations": [{"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
    }
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "twin"}, "spec": spec}
    first, second = repository.write({"main.tf": workload(body, "pod_v1"), "twin.json": manifest}).cluster().workloads
    assert first.template.shape == second.template.shape


@pytest.mark.parametrize(
    ("body", "rule", "text"),
    [
        (
            'toleration {\n key = "a"\n operator = "Exists"\n value = "b"\n}',
            "invalid-toleration",
            'value = "b"',
        ),
        ('init_container {\n toleration { key = "a" }\n}', "unknown-field", 'toleration { key = "a" }'),
    ],
)
def test_a_finding_points_at_the_terraform_line(repository, body, rule, text):
    module = workload(body)
    [finding] = repository.write({"main.tf": module}).check().findings
    assert (finding.rule, module.split("\n")[finding.location.line - 1].strip()) == (rule, text)


@pytest.mark.parametrize(
    ("body", "is_unschedulable", "is_unread"),
    [
        (TEAM, False, False),
        ("", True, False),
        ('dynamic "toleration" {\n for_each = var.unset\n content { key = toleration.value }\n}', False, True),
        ("toleration { key = var.unset }", False, True),
        ('dynamic "affinity" {\n for_each = var.unset\n content {}\n}', False, True),
        ("node_selector = var.unset", False, True),
    ],
)
def test_an_unknown_value_is_listed_and_gives_no_finding(repository, body, is_unschedulable, is_unread):
    result = repository.write({"main.tf": workload(body), "node.json": TAINTED_NODE}).check()
    assert [finding.rule for finding in result.findings] == (["unschedulable"] if is_unschedulable else [])
    assert bool(result.unread) == is_unread


def test_workloads_with_unknown_names_are_kept_apart(repository):
    cluster = repository.write({"main.tf": workload(TEAM, name="var.unset", more="count = 2")}).cluster()
    assert [found.ref.name for found in cluster.workloads] == ["web-0", "web-1"]


@pytest.mark.parametrize("show", [plan, state])
def test_the_attributes_that_the_provider_fills_in_are_not_unknown(repository, show):
    toleration = {"key": "team", "operator": "Equal", "value": "shop", "effect": "", "toleration_seconds": ""}
    pod = {"toleration": [toleration], "container": [{"name": "main"}], "affinity": [], "runtime_class_name": None}
    values = {"metadata": [{"name": "web"}], "spec": [{"template": [{"spec": [pod]}]}]}
    computed = {"node_name": True, "scheduler_name": True, "container": [{"resources": True}]}
    unknown = {"spec": [{"replicas": True, "strategy": True, "template": [{"spec": [computed]}]}]}
    shown = show(resource("kubernetes_deployment_v1.web", values, unknown))
    result = repository.write({"shown.json": shown, "node.json": TAINTED_NODE}).check()
    assert ([finding.rule for finding in result.findings], result.unread) == (["unschedulable"], ())
