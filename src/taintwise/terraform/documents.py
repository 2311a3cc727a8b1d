"""The Documents that Terraform blocks become, whether the blocks come from source files or from a plan."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from taintwise.formats.documents import Document
from taintwise.model.origins import FieldPath, Location, Origin, OriginKind
from taintwise.model.unread import Unread, UnreadKind

TERRAFORM_GROUP = "terraform.taintwise.dev"
USE_A_PLAN = "check a plan (the output of terraform show -json)"
IS_SENSITIVE = "is sensitive, so taintwise does not read it; keep taints and tolerations out of sensitive values"
MODULE = "module"  # the kind of a call to a module whose source is not here
ASSUMPTION = "assumption"  # the kind of a Document that holds only a `message`
UNREAD = "unread"  # the kind of a Document that holds only an `unread`
# The Kubernetes provider's workload resources, with the API version and the kind that each creates.
WORKLOAD_TYPES = {
    **dict.fromkeys(("kubernetes_deployment", "kubernetes_deployment_v1"), ("apps/v1", "Deployment")),
    **dict.fromkeys(("kubernetes_daemonset", "kubernetes_daemon_set_v1"), ("apps/v1", "DaemonSet")),
    **dict.fromkeys(("kubernetes_stateful_set", "kubernetes_stateful_set_v1"), ("apps/v1", "StatefulSet")),
    **dict.fromkeys(("kubernetes_job", "kubernetes_job_v1"), ("batch/v1", "Job")),
    **dict.fromkeys(("kubernetes_cron_job", "kubernetes_cron_job_v1"), ("batch/v1", "CronJob")),
    **dict.fromkeys(("kubernetes_pod", "kubernetes_pod_v1"), ("v1", "Pod")),
}
# The resources that are read as releases.
RELEASE_TYPES = frozenset({"helm_release", "kubectl_manifest", "kubernetes_manifest", *WORKLOAD_TYPES})
# The resources that create or change objects in a cluster.
KUBERNETES_TYPES = RELEASE_TYPES | {"kustomization_resource", "kubernetes_node_taint"}
READ_TYPES = KUBERNETES_TYPES | {
    *("digitalocean_kubernetes_cluster", "digitalocean_kubernetes_node_pool"),
    *("google_container_cluster", "google_container_node_pool"),
    *("aws_eks_cluster", "aws_eks_node_group", "aws_eks_fargate_profile", "aws_eks_addon"),
    *("aws_launch_template", "aws_autoscaling_group", "aws_autoscaling_group_tag"),
    *("azurerm_kubernetes_cluster", "azurerm_kubernetes_cluster_node_pool", "azapi_resource"),
}
# The clusters and pools of providers that have no reader.
_OTHER_POOLS = re.compile(
    r"\w+_node_?pool(_v[0-9])?|\w+_(k8s|kubernetes|lke|sks|eks|containerengine)_(cluster|pool|node_?group)"
)


def is_read(resource_type: str) -> bool:
    """Return whether taintwise needs resources of this type, because they define nodes or Kubernetes objects."""
    return resource_type in READ_TYPES or bool(_OTHER_POOLS.fullmatch(resource_type))


class Hole(NamedTuple):
    """An unknown part of a string."""

    cause: str
    referent: str  # the attribute that it is, such as `aws_eks_cluster.main.endpoint`. Empty for a variable


class Outline(NamedTuple):
    """A partly known string, in which a made-up word stands for each unknown part."""

    text: str
    holes: dict[str, Hole]  # by the word that stands for each in the text


class RepeatedKey(NamedTuple):
    """A key that is written twice in one HCL object. Terraform keeps the second value."""

    name: str
    discarded: object
    kept: object
    origin: Origin  # locates the second key


class BlockSource(ABC):
    """Answers questions about a block's values: where each is written, and why a value is unknown."""

    address: str
    repeated_keys: Sequence[RepeatedKey] = ()  # in the HCL objects that the block's values come from
    user_data_files: Sequence[str] = ()  # for a launch template: the files that its user data may come from
    existence_unknown_cause: str = ""  # why it is not known how many of the block there are

    @abstractmethod
    def locate(self, path: FieldPath) -> Location: ...

    @abstractmethod
    def unknown_cause(self, path: FieldPath) -> str:
        """Return why a scalar, or the keys or length of a collection, is unknown. Return "" if it is known."""

    @abstractmethod
    def references(self, path: FieldPath) -> list[str]:
        """Return the addresses that the value refers to, such as `aws_launch_template.gpu.id`."""

    def outline(self, path: FieldPath) -> Outline | None:
        """Return the known parts of a partly unknown string, even if the string was encoded as base64."""
        return None

    def part(self, path: FieldPath) -> Document | None:
        """Return the value at this path as a separate Document, or None if it is absent or wholly unknown."""
        return None

    def decoded(self, path: FieldPath) -> list[Document] | None:
        """Return the documents in a YAML or JSON string, or None if the string is unknown or does not parse."""
        return None

    def document(self, kind: str, values: dict[str, Any], root: str) -> Document:
        """Return the block's Document, with `values` as its data. `root` names the root module or the plan."""
        file, line = (location := self.locate(())).file, location.line
        origin = Origin(OriginKind.TERRAFORM, file, line, locator=self, root=root)
        return Document(f"{TERRAFORM_GROUP}/v1", kind, origin, None, values)


def assumption_document(message: str, root: str) -> Document:
    """Return a Document that carries an assumption to the report."""
    origin = Origin(OriginKind.TERRAFORM, root, root=root)
    return Document(f"{TERRAFORM_GROUP}/v1", ASSUMPTION, origin, None, {"message": message})


def unread_document(unread: Unread, root: str) -> Document:
    """Return a Document that tells the report about something that was not checked."""
    origin = Origin(OriginKind.TERRAFORM, unread.location.file, unread.location.line, root=root)
    return Document(f"{TERRAFORM_GROUP}/v1", UNREAD, origin, None, {"unread": unread})


def unread_module(location: Location, detail: str, address: str | None = None, is_broken: bool = False) -> Unread:
    """Return the "not checked" entry for a module that cannot be evaluated.

    `is_broken` is true if the cause is a syntax error. The hint then does not suggest checking a plan.
    """
    return Unread(
        kind=UnreadKind.MODULE,
        location=Location(location.file, location.line),  # without the text of the line, which may spell a secret
        object=address,
        cause="the Terraform module cannot be evaluated",
        detail=detail,
        hint="Correct the module, or leave the module out with --exclude."
        if is_broken
        else f"Correct the module, leave the module out with --exclude, or {USE_A_PLAN}.",
        may_define_nodes=True,
        is_broken=is_broken,
    )
