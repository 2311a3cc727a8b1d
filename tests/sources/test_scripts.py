"""A script that sets taints is listed as not checked."""

import pytest

import taintwise
from controlplane import manifests as m
from support.sources import checked, write

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

TAINT_COMMAND = "kubectl taint nodes a gpu=true:NoSchedule"


def unread_lines(files):
    write(files | {"web.yaml": m.deployment("web")})
    return [(entry.location.file, entry.location.line) for entry in checked(".").unread]


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("up.sh", TAINT_COMMAND),
        ("up.sh", 'kubectl --context a \\\r\n  taint node "$NODE" "$TAINT"\r\n'),
        ("up.sh", "kubectl taint nodes a old- new:NoExecute"),
        ("up.sh", "kubectl get nodes -o name | xargs -I{} kubectl taint {} a:NoSchedule"),
        ("up.sh", "kubectl --context $(kind get clusters | head -1) taint nodes a b:NoSchedule"),
        ("up.bash", 'ARGS+=( --node-taints "$TAINT" )'),
        ("up.sh", 'echo "ARGS=--register-with-taints=a:NoSchedule" > /etc/default/kubelet'),
        ("Makefile", "\t$(KUBECTL) taint nodes a gpu:NoSchedule"),
        ("cloud-init.tftpl", "k3s agent --node-taint ${taint}"),
        ("workflow.yaml", f"steps: [{{run: '{TAINT_COMMAND}'}}]"),
    ],
)
def test_a_command_that_sets_a_taint_is_listed(file, command):
    assert unread_lines({file: f"# Set up the nodes.\n{command}"}) == [(file, 2)]


def test_documentation_comments_and_removals_are_not_listed():
    files = dict.fromkeys(("README.md", "notes.txt", "guide.rst", "README.md.gotmpl"), TAINT_COMMAND)
    files["advice.sh"] = f'# {TAINT_COMMAND}\necho "Now run {TAINT_COMMAND}"\nterraform taint a.b'
    files["single.sh"] = "kubectl taint nodes --all node-role.kubernetes.io/control-plane:NoSchedule- || true"
    assert unread_lines(files) == []


@pytest.mark.parametrize(
    "command",
    [
        "kubectl describe nodes | grep -i taint -A3",
        'kubectl get nodes || echo "no taint found"',
        'az aks nodepool update --node-taints ""',
    ],
)
def test_a_command_that_only_mentions_taints_is_not_listed(command):
    assert unread_lines({"status.sh": command}) == []


def test_the_user_data_of_a_launch_template_is_not_listed():
    template = 'resource "aws_launch_template" "gpu" {\n user_data = base64encode(file("${path.module}/boot.sh"))\n}'
    script = "/etc/eks/bootstrap.sh a --kubelet-extra-args --register-with-taints=gpu:NoSchedule"
    assert unread_lines({"main.tf": template, "boot.sh": script, "other.sh": script}) == [("other.sh", 1)]


def test_the_name_of_a_script_does_not_make_a_cluster():
    write({"dev/nodes.yaml": m.node("a"), "dev/web.yaml": m.deployment("web"), "setup-prod.sh": TAINT_COMMAND})
    assert len(taintwise.load(".").clusters) == 1
