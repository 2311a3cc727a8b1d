import json

import pytest

from sources.releases.samples import HERE, application, causes, chart, declared, placements, tainted_node, tolerating
from support.sources import assumed, checked, found, pointed_at, write

SHOP = """\
variable "secret" {}
variable "pools" { default = ["gpu", "spot"] }
resource "helm_release" "shop" {
  name      = "shop"
  namespace = "store"
  chart     = "${path.module}/charts/web"
  BODY
}
"""


def release(body):
    chart()
    write({"main.tf": SHOP.replace("BODY", body)})


def test_values_come_in_order_and_settings_last():
    write({"first.yaml": {"nodeSelector": {"a": "file", "b": "file", "c": "file"}}})
    release("""
      values = [file("first.yaml"), yamlencode({
        nodeSelector = { b = "later" }
        tolerations  = [for pool in var.pools : { key = pool, operator = "Exists" }]
      })]
      set {
        name  = "nodeSelector.c"
        value = 1
        type  = "string"
      }
      set_sensitive {
        name  = "password"
        value = var.secret
      }""")
    assert placements() == {"store/shop": (["gpu", "spot"], {"a": "file", "b": "later", "c": "1"})}
    assert causes() == {}


@pytest.mark.parametrize("body", ["set = 5", "values = true", 'values = "a: b"', 'set = { name = "a", value = "b" }'])
def test_a_setting_that_is_no_list_is_named(body):
    release(body)
    (reason,) = causes().values()
    assert f"{body.split()[0]} must be a list" in reason


def test_a_finding_leads_into_the_template_file():
    write({"shop.yaml.tftpl": f"password: ${{secret}}\ntolerations:\n{HERE}\n"})
    release('values = [templatefile("shop.yaml.tftpl", { secret = var.secret })]')
    result = checked(".")
    [finding] = result.findings
    assert (finding.release, pointed_at(finding)) == ("helm_release/shop", ("shop.yaml.tftpl", HERE))
    assert result.unread == ()


def test_unknown_tolerations_give_no_finding_and_are_not_silent():
    write({"node.yaml": tainted_node()})
    release("values = [yamlencode({ tolerations = var.secret })]")
    result = checked(".")
    assert (found(result), len(result.unread)) == ([], 1)


def test_a_wholly_unknown_layer_leaves_placement_in_doubt():
    write({"node.yaml": tainted_node()})
    release("values = [var.secret]")
    result = checked(".")
    assert [(each.rule, each.severity) for each in result.findings] == [("unschedulable", "warning")]
    assert "helm_release/shop is checked without values[0]" in assumed(result, "unknown-value")


def test_manifests_give_workloads_and_pools():
    write(
        {
            "main.tf": """\
                resource "kubernetes_manifest" "web" {
                  manifest = {
                    apiVersion = "apps/v1"
                    kind       = "Deployment"
                    metadata   = { name = "web" }
                    spec = { template = { spec = {
                      containers  = [{ name = "app", image = aws_ecr_repository.web.repository_url }]
                      tolerations = [{ operator = "Exists", effect = "NoExecute" }] # here
                    } } }
                  }
                }
                resource "kubectl_manifest" "pool" {
                  yaml_body = <<-YAML
                    apiVersion: karpenter.sh/v1
                    kind: NodePool
                    metadata: {name: gpu}
                    spec: {template: {spec: {taints: [{key: gpu, effect: NoSchedule}]}}}
                  YAML
                }
                """
        }
    )
    result = checked(".")
    [stuck] = [each for each in result.findings if each.rule == "never-fails-over"]
    assert (pointed_at(stuck)[1].endswith("# here"), result.pools, result.unread) == (True, 1, ())


def test_a_plans_release_is_read():
    values = {"name": "shop", "chart": "web", "repository": "https://charts.invalid", "version": "1.0.0"}
    values["values"] = ["tolerations: [{key: a, effect: Never}]"]
    resource = {"address": "module.a.helm_release.shop", "mode": "managed", "type": "helm_release", "name": "shop"}
    plan = {"format_version": "1.2", "planned_values": {"root_module": {"resources": [{**resource, "values": values}]}}}
    write({"plan.json": json.dumps(plan)})
    result = checked("plan.json")
    assert found(result) == [("invalid-toleration", "helm_release/module.a.shop")]
    assert [each.detail for each in result.unread] == ["web 1.0.0 from https://charts.invalid"]


def test_a_custom_resource_or_an_application_in_a_manifest_is_followed():
    chart()
    queue = declared("example.com/v1", "Queue", "orders", "store", tolerating("gpu"))
    shop = application(path="charts/web", helm={"valuesObject": tolerating("spot")})
    blocks = {name: {"manifest": each} for name, each in {"queue": queue, "shop": shop}.items()}
    write({"main.tf.json": json.dumps({"resource": {"kubernetes_manifest": blocks}})})
    assert placements()["store/shop"] == (["spot"], {})
    assert list(causes()) == ["Queue/store/orders"]


def test_values_in_a_json_file_are_not_also_listed_as_unused():
    write({"shop.json": json.dumps(tolerating("gpu"))})
    release('values = [file("shop.json")]')
    assert (placements(), causes()) == ({"store/shop": (["gpu"], {})}, {})
