"""Each provider's resources, in the shape that its documentation gives."""

import pytest

from support.pools import CA, COREDNS, agent, size, web


def taint(effect, key="a"):
    return f'taint {{\nkey = "{key}"\nvalue = "b"\neffect = "{effect}"\n}}'


def doks(body):
    return f'resource "digitalocean_kubernetes_cluster" "c" {{\nname = "c"\nnode_pool {{\nname = "p"\n{body}\n}}\n}}'


def gke(config="", cluster="remove_default_node_pool = true", pool=""):
    return f"""
resource "google_container_cluster" "c" {{
  name               = "c"
  initial_node_count = 1
  {cluster}
}}
resource "google_container_node_pool" "p" {{
  name    = "p"
  cluster = google_container_cluster.c.id
  {pool}
  node_config {{
    {config}
  }}
}}
"""


def eks(body="", more="", cluster=""):
    return f"""
resource "aws_eks_cluster" "c" {{
  name = "c"
  {cluster}
}}
resource "aws_eks_node_group" "p" {{
  cluster_name    = aws_eks_cluster.c.name
  node_group_name = "p"
  scaling_config {{
    desired_size = 0
    min_size     = 0
    max_size     = 2
  }}
  {body}
}}
{more}
"""


def module(body, version="~> 20.0", source="terraform-aws-modules/eks/aws"):
    return f'module "eks" {{\nsource = "{source}"\nversion = "{version}"\ncluster_name = "c"\n{body}\n}}\n'


def aks(body="", default=""):
    return f"""
resource "azurerm_kubernetes_cluster" "c" {{
  name = "c"
  default_node_pool {{
    name    = "system"
    vm_size = "Standard_D2_v2"
    {default}
  }}
}}
resource "azurerm_kubernetes_cluster_node_pool" "p" {{
  name                  = "p"
  kubernetes_cluster_id = azurerm_kubernetes_cluster.c.id
  {body}
}}
"""


def launch_template(script):
    template = f'resource "aws_launch_template" "t" {{\nuser_data = base64encode("{script}")\n}}'
    return eks("launch_template {\nid = aws_launch_template.t.id\nversion = 1\n}", template)


ENTRY = '{ key = "a", value = true, effect = "NO_SCHEDULE" }'
FLAG = "bootstrap.sh c --register-with-taints=a=b:NoSchedule"
GPU = 'guest_accelerator {\ntype = "nvidia-l4"\ncount = 1\n}'
SPOT = "kubernetes.azure.com/scalesetpriority=spot:NoSchedule"
TAINTS = {
    "DigitalOcean": (doks(taint("NoSchedule") + "\n" + taint("NoExecute")), ["a=b:NoSchedule", "a=b:NoExecute"]),
    "DigitalOcean NVIDIA": (doks('size = "gpu-h100x1-80gb"'), ["nvidia.com/gpu:NoSchedule"]),
    "DigitalOcean AMD": (doks('size = "gpu-mi300x1-192gb"'), ["amd.com/gpu:NoSchedule"]),
    "GKE": (gke(taint("PREFER_NO_SCHEDULE")), ["a=b:PreferNoSchedule"]),
    "GKE's old list": (gke(f"taint = [{ENTRY}]"), ["a=true:NoSchedule"]),
    "GKE Spot": (gke("spot = true"), []),
    "GKE Arm": (gke('machine_type = "t2a-standard-4"'), ["kubernetes.io/arch=arm64:NoSchedule"]),
    "GKE Arm, turned off": (
        gke('machine_type = "c4a-standard-4"\ntaint_config {\narchitecture_taint_behavior = "NONE"\n}'),
        [],
    ),
    "GKE sandbox": (gke('sandbox_config {\ntype = "GVISOR"\n}'), ["sandbox.gke.io/runtime=gvisor:NoSchedule"]),
    "GKE Windows": (gke('image_type = "WINDOWS_LTSC_CONTAINERD"'), ["node.kubernetes.io/os=windows:NoSchedule"]),
    "GKE GPU after the default pool": (gke(GPU, cluster=""), ["nvidia.com/gpu=present:NoSchedule"]),
    "GKE GPU in an order that is not known": (gke(GPU), ["?"]),
    "EKS": (eks('taint {\nkey = "a"\neffect = "NO_EXECUTE"\n}'), ["a:NoExecute"]),
    "EKS user data with taints": (
        launch_template("bootstrap.sh c --register-with-taints=a=b:NoSchedule"),
        ["a=b:NoSchedule"],
    ),
    "EKS user data with the cluster's endpoint": (
        launch_template(FLAG + " --apiserver-endpoint ${aws_eks_cluster.c.endpoint}"),
        ["a=b:NoSchedule"],
    ),
    "EKS user data with an unknown part": (launch_template(FLAG + " ${var.more}"), ["a=b:NoSchedule", "?"]),
    "EKS user data with an unknown taint": (launch_template(FLAG.replace("=b", "=${aws_eks_cluster.c.id}")), ["?"]),
    "EKS user data that is changed once it has a hole": (
        launch_template('${replace("' + FLAG + ' ${aws_eks_cluster.c.id}", "x", "y")}'),
        ["?"],
    ),
    "EKS user data through cloud-init": (
        launch_template("").replace('base64encode("")', "data.cloudinit_config.c.rendered")
        + 'data "cloudinit_config" "c" {\npart { content = data.template_file.t.rendered }\n}\n'
        + f'data "template_file" "t" {{\ntemplate = "$${{flag}}"\nvars = {{ flag = "{FLAG}" }}\n}}',
        ["a=b:NoSchedule"],
    ),
    "module, arguments that a managed group is not given": (
        module(f'eks_managed_node_groups = {{ p = {{ bootstrap_extra_args = "{FLAG}" }} }}'),
        ["?"],
    ),
    "module, arguments that Amazon Linux 2023 is not given": (
        module(f'self_managed_node_groups = {{ p = {{ bootstrap_extra_args = "{FLAG}" }} }}', "~> 21.0"),
        ["?"],
    ),
    "module, nodeadm": (
        module(
            f'self_managed_node_groups = {{ p = {{ cloudinit_pre_nodeadm = [{{ content = "{FLAG}" }}] }} }}', "~> 21.0"
        ),
        ["a=b:NoSchedule"],
    ),
    "module, Bottlerocket": (
        module(
            'eks_managed_node_groups = { p = {\nami_type = "BOTTLEROCKET_x86_64"\nbootstrap_extra_args = <<-EOT\n'
            '[settings.kubernetes.node-taints]\na = "b:NoSchedule"\nc = [":NoExecute"]\nEOT\n} }'
        ),
        ["a=b:NoSchedule", "c:NoExecute"],
    ),
    "EKS user data without": (launch_template("yum install -y maintainer-tools"), []),
    "EKS launch template from elsewhere": (eks('launch_template {\nname = "other"\nversion = 1\n}'), ["?"]),
    "module, list": (module(f"eks_managed_node_groups = {{ p = {{ taints = [{ENTRY}] }} }}"), ["a=true:NoSchedule"]),
    "module, map": (
        module(f"eks_managed_node_groups = {{ p = {{ taints = {{ handle = {ENTRY} }} }} }}", "~> 21.0"),
        ["a=true:NoSchedule"],
    ),
    "module, defaults": (
        module(f"eks_managed_node_group_defaults = {{ taints = [{ENTRY}] }}\neks_managed_node_groups = {{ p = {{}} }}"),
        ["a=true:NoSchedule"],
    ),
    "module, defaults replaced": (
        module(
            f"eks_managed_node_group_defaults = {{ taints = [{ENTRY}] }}\n"
            "eks_managed_node_groups = { p = { taints = [] } }"
        ),
        [],
    ),
    "module, unknown subnets": (
        module(f"eks_managed_node_groups = {{ p = {{ subnet_ids = data.a.b.ids, taints = [{ENTRY}] }} }}"),
        ["a=true:NoSchedule"],
    ),
    "module, unknown taints": (module("eks_managed_node_groups = { p = { taints = data.a.b.taints } }"), ["?"]),
    "module, from Git": (
        module(
            f"eks_managed_node_groups = {{ p = {{ taints = [{ENTRY}] }} }}",
            source="git::https://github.com/terraform-aws-modules/terraform-aws-eks.git?ref=v20.0.0",
        ),
        ["a=true:NoSchedule"],
    ),
    "module, self-managed": (
        module('self_managed_node_groups = { p = { bootstrap_extra_args = "--register-with-taints=a:NoSchedule" } }'),
        ["a:NoSchedule"],
    ),
    "submodule": (
        module(
            f'name = "p"\ntaints = [{ENTRY}]', source="terraform-aws-modules/eks/aws//modules/eks-managed-node-group"
        ),
        ["a=true:NoSchedule"],
    ),
    "AKS": (aks('node_taints = ["a=b:NoSchedule", "c:NoExecute"]'), ["a=b:NoSchedule", "c:NoExecute"]),
    "AKS Spot": (aks('priority = "Spot"'), [SPOT]),
    "AKS Spot, repeated": (aks(f'priority = "Spot"\nnode_taints = ["{SPOT}"]'), [SPOT]),
    "AKS, one entry unknown": (aks('node_taints = ["a=b:NoSchedule", data.a.b.taint]'), ["a=b:NoSchedule", "?"]),
}


@pytest.mark.parametrize(("source", "expected"), TAINTS.values(), ids=TAINTS)
def test_a_pool_has_its_own_taints_and_the_provider_s(repository, source, expected):
    repository.write({"main.tf": source})
    assert repository.taints()["p"] == expected
    assert repository.pools()["p"].field_errors == ()


REFUSED = {
    "DigitalOcean in upper case": (doks(taint("NO_SCHEDULE")), "Write NoSchedule."),
    "GKE in Kubernetes's spelling": (gke(taint("NoSchedule")), "Write NO_SCHEDULE."),
    "EKS in Kubernetes's spelling": (eks(taint("NoExecute")), "Write NO_EXECUTE."),
    "AKS in upper case": (aks('node_taints = ["a=b:NO_SCHEDULE"]'), "Write NoSchedule."),
    "AKS with no effect": (aks('node_taints = ["a=b"]'), "Write one of NoSchedule, PreferNoSchedule, NoExecute."),
    "a bad key": (eks(taint("NO_SCHEDULE", "a b")), "A key is"),
    "an AKS System pool": (aks('mode = "System"\nnode_taints = ["a=b:NoSchedule"]'), "Use a User pool"),
    "the AKS default pool": (aks(default='node_taints = ["a=b:NoSchedule"]'), "only_critical_addons_enabled"),
    "GKE's sandbox taint": (gke(taint("NO_SCHEDULE", "sandbox.gke.io/runtime")), "when sandbox_config is set"),
    "a list in version 21": (
        module(f"eks_managed_node_groups = {{ p = {{ taints = [{ENTRY}] }} }}", "~> 21.0"),
        "Give each entry a name.",
    ),
}


@pytest.mark.parametrize(("source", "hint"), REFUSED.values(), ids=REFUSED)
def test_a_taint_is_judged_as_its_provider_would(repository, source, hint):
    findings = repository.write({"main.tf": source}).check().findings
    (finding,) = [each for each in findings if each.rule == "invalid-taint"]
    assert hint in finding.hint


def test_a_misspelt_argument_of_the_module_is_not_a_pool_without_taints(repository):
    repository.write({"main.tf": module(f"eks_managed_node_groups = {{ p = {{ taint = [{ENTRY}] }} }}")})
    assert repository.findings() == [("error", "unknown-field", "eks_managed_node_group/p")]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (doks("node_count = 3"), (3, 3, "none")),
        (doks("auto_scale = true\nmin_nodes = 0\nmax_nodes = 5"), (0, 5, CA)),
        (gke(pool="node_count = 0"), (0, 0, "none")),
        (gke(pool="autoscaling {\ntotal_min_node_count = 0\ntotal_max_node_count = 4\n}"), (None, 4, CA)),
        (gke(pool='node_locations = ["a", "b"]\nautoscaling {\nmin_node_count = 0\nmax_node_count = 4\n}'), (0, 8, CA)),
        (eks(), (0, 2, CA)),
        (module("eks_managed_node_groups = { p = {} }"), (1, 3, CA)),
        (aks("node_count = 0"), (0, 0, "none")),
        (aks("node_count = 0\nauto_scaling_enabled = true\nmin_count = 0\nmax_count = 2"), (0, 2, CA)),
        (aks("node_count = 0\nenable_auto_scaling = true\nmin_count = 0\nmax_count = 2"), (0, 2, CA)),
        (aks("node_count = 0\nauto_scaling_enabled = data.a.b.c"), (None, None, "none")),
    ],
)
def test_a_pool_at_zero_counts_only_if_it_can_grow(repository, source, expected):
    assert size(repository.write({"main.tf": source}).pools()["p"]) == expected


@pytest.mark.parametrize(
    ("source", "selector", "is_schedulable"),
    [
        (doks('labels = { tier = "web" }'), {"tier": "web", "doks.digitalocean.com/node-pool": "p"}, True),
        (doks('tags = ["tier"]'), {"tier": "web"}, False),
        (doks("labels = { tier = data.a.b.c }"), {"tier": "web"}, True),
        (doks("labels = merge({}, data.a.b.c)"), {"tier": "web"}, True),
        (doks(""), {"feature.node.kubernetes.io/cpu-cpuid.AVX": "true"}, True),
        (gke("spot = true"), {"cloud.google.com/gke-spot": "true"}, True),
        (gke(), {"cloud.google.com/gke-spot": "true"}, False),
        (gke(), {"cloud.google.com/machine-family": "e2"}, True),
        (gke(), {"cloud.google.com/gke-nodepool": "default-pool"}, False),
        (gke(cluster=""), {"cloud.google.com/gke-nodepool": "default-pool"}, True),
        (gke(cluster="cluster_autoscaling {\nenabled = true\n}"), {"team": "a"}, True),
        (eks(), {"kubernetes.io/arch": "arm64"}, False),
        (eks('instance_types = ["m7g.large"]'), {"kubernetes.io/arch": "arm64"}, True),
        (eks('instance_types = ["g4dn.xlarge"]'), {"beta.kubernetes.io/arch": "amd64"}, True),
        (eks('capacity_type = "SPOT"'), {"eks.amazonaws.com/capacityType": "ON_DEMAND"}, False),
        (eks(), {"topology.kubernetes.io/zone": "eu-west-1a"}, True),
        (aks('vm_size = "Standard_D4ps_v5"'), {"kubernetes.io/arch": "arm64", "agentpool": "p"}, True),
        (aks('os_type = "Windows"'), {"kubernetes.io/os": "linux", "kubernetes.azure.com/mode": "user"}, False),
    ],
)
def test_a_selector_is_refused_only_if_no_node_can_have_the_label(repository, source, selector, is_schedulable):
    findings = repository.write({"main.tf": source, "web.json": web(nodeSelector=selector)}).findings()
    assert findings == ([] if is_schedulable else [("error", "unschedulable", "Deployment/default/web")])


def test_autopilot_makes_a_node_for_any_pod(repository):
    source = 'resource "google_container_cluster" "c" {\nname = "c"\nenable_autopilot = true\n}'
    assert repository.write({"main.tf": source, "web.json": web(nodeSelector={"a": "b"})}).findings() == []
    assert list(repository.pools()) == ["autopilot"]


def test_auto_mode_has_its_built_in_pools_and_no_coredns(repository):
    repository.write({"main.tf": module('cluster_compute_config = { enabled = true, node_pools = ["system"] }')})
    assert repository.taints() == {"system": ["CriticalAddonsOnly:NoSchedule"]}
    assert repository.cluster().workloads == ()


def fargate(namespace):
    selector = f'selector {{\nnamespace = "{namespace}"\n}}'
    return f'resource "aws_eks_fargate_profile" "f" {{\ncluster_name = "c"\nfargate_profile_name = "f"\n{selector}\n}}'


def test_a_fargate_profile_is_a_home_for_coredns_and_no_gap_for_an_agent(repository):
    tolerant = agent(tolerations=[{"key": "a", "operator": "Exists"}])
    repository.write({"main.tf": eks(taint("NO_SCHEDULE")), "agent.json": tolerant})
    assert repository.findings() == [("error", "unschedulable", COREDNS)]
    assert repository.write({"fargate.tf": fargate("apps")}).findings() == [("error", "unschedulable", COREDNS)]
    assert repository.write({"fargate.tf": fargate("kube-*")}).findings() == []


def test_karpenter_without_its_node_pools_leaves_the_cluster_open(repository):
    release = 'resource "helm_release" "k" {\nchart = "karpenter"\n}'
    repository.write({"main.tf": eks(taint("NO_SCHEDULE"), release)})
    assert repository.findings() == [("warning", "unschedulable", COREDNS)]
    assert "its NodePools are not in the input" in repository.assumed()


def test_a_self_managed_group_is_a_pool_with_unknown_taints(repository):
    group = 'resource "aws_autoscaling_group" "{}" {{\ntag {{\nkey = "{}"\nvalue = "owned"\n}}\n}}\n'
    groups = group.format("nodes", "kubernetes.io/cluster/c") + group.format("bastion", "Name")
    assert repository.write({"main.tf": eks(more=groups)}).taints() == {"p": [], "nodes": ["?"]}


def test_a_pool_of_a_cluster_that_is_defined_elsewhere_does_not_make_the_nodes_complete(repository):
    source = f'resource "aws_eks_node_group" "p" {{\ncluster_name = "other"\n{taint("NO_SCHEDULE")}\n}}'
    repository.write({"main.tf": source, "web.json": web()})
    assert repository.findings() == [("warning", "unschedulable", "Deployment/default/web")]


TAINTED_GROUP = 'eks_managed_node_groups = { p = { taints = { a = { key = "a", effect = "NO_SCHEDULE" } } } }\n'


@pytest.mark.parametrize(
    ("source", "severities"),
    [
        (eks(taint("NO_SCHEDULE"), cluster="bootstrap_self_managed_addons = false"), []),
        (eks(taint("NO_SCHEDULE"), cluster="bootstrap_self_managed_addons = var.unset"), ["warning"]),
        (module(TAINTED_GROUP), ["error"]),
        (module(TAINTED_GROUP + "bootstrap_self_managed_addons = false"), []),
        (module(TAINTED_GROUP, "~> 21.0"), []),
        (module(TAINTED_GROUP, ">= 19").replace("cluster_name", "name"), []),
        (module(TAINTED_GROUP + "addons = { coredns = {} }", "~> 21.0"), ["error"]),
    ],
)
def test_coredns_is_expected_only_where_eks_installs_it(repository, source, severities):
    assert repository.write({"main.tf": source}).findings() == [(each, "unschedulable", COREDNS) for each in severities]


TEMPLATE_TAG = "k8s.io/cluster-autoscaler/node-template/taint/a"


def scaling_group(tags):
    blocks = "".join(f'tag {{\nkey = "{key}"\nvalue = "{value}"\n}}\n' for key, value in tags.items())
    return f"""
resource "aws_launch_template" "t" {{ user_data = base64encode("{FLAG}") }}
resource "aws_autoscaling_group" "nodes" {{
  min_size = 0
  max_size = 3
  launch_template {{ id = aws_launch_template.t.id }}
  tag {{
    key   = "kubernetes.io/cluster/c"
    value = "owned"
  }}
  {blocks}
}}
"""


def self_managed(tags):
    settings = f'min_size = 0, bootstrap_extra_args = "{FLAG}", autoscaling_group_tags = {tags}'
    return module(f"self_managed_node_groups = {{ nodes = {{ {settings} }} }}")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (eks(more=scaling_group({})), []),
        (eks(more=scaling_group({TEMPLATE_TAG: "b:NoSchedule"})), ["a=b:NoSchedule"]),
        (eks(more=scaling_group({TEMPLATE_TAG: "${var.unset}"})), None),
        (eks(more=scaling_group({}) + 'resource "aws_autoscaling_group_tag" "t" {}'), None),
        (self_managed(f'{{ "{TEMPLATE_TAG}" = "c:NoSchedule" }}'), ["a=c:NoSchedule"]),
        (self_managed("var.unset"), None),
    ],
)
def test_a_self_managed_group_has_its_user_data_s_taints_and_the_autoscaler_s_template(repository, source, expected):
    pool = repository.write({"main.tf": source}).pools()["nodes"]
    assert (repository.taints()["nodes"], pool.scales_from_zero) == (["a=b:NoSchedule"], True)
    assert (pool.node_template and list(map(str, pool.node_template.taints))) == expected


def test_each_instance_of_a_group_gets_its_own_launch_template(repository):
    source = """
    locals { names = toset(["a", "a.b", "a[0]"]) }
    resource "aws_launch_template" "t" {
      for_each  = local.names
      user_data = base64encode("--register-with-taints=length=${length(each.key)}:NoSchedule")
    }
    resource "aws_eks_node_group" "p" {
      for_each        = local.names
      node_group_name = each.key
      launch_template { id = aws_launch_template.t[each.key].id }
    }
    """
    expected = {name: [f"length={len(name)}:NoSchedule"] for name in ("a", "a.b", "a[0]")}
    assert repository.write({"main.tf": source}).taints() == expected


@pytest.mark.parametrize(
    ("key", "pools"),
    [("kubernetes.io/cluster/shop", ["p"]), ("kubernetes.io/cluster/${var.a}", ["p"]), ("${var.a}", [])],
)
def test_an_auto_scaling_group_is_read_apart_from_its_cluster(repository, key, pools):
    group = f'variable "a" {{}}\nresource "aws_autoscaling_group" "p" {{\ntag {{ key = "{key}" }}\n}}'
    assert list(repository.write({"main.tf": group, "web.json": web()}).pools()) == pools
