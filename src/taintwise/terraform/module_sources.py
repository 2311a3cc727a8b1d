"""What a `module` block's source names, and the modules that need not be downloaded to be understood."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from taintwise.downloads.sources import split_source

EKS = "terraform-aws-modules/eks/aws"
GKE = "terraform-google-modules/kubernetes-engine/google"
AKS = "azure/aks/azurerm"
_GITHUB = re.compile(r"(?:.*github\.com[/:])([\w-]+)/terraform-([a-z]+)-([\w-]+)(?:\.git)?")
_DEFAULT_REGISTRY = re.compile(r"^registry\.(terraform\.io|opentofu\.org)/")
# The modules whose arguments the pool readers know, and which of their folders.
_UNDERSTOOD = {
    EKS: ("", "modules/*-node-group", "modules/fargate-profile", "modules/karpenter"),
    GKE: ("", "modules/*-cluster", "modules/*-cluster-update-variant"),
    AKS: ("", "v4"),
}
_NOT_UNDERSTOOD = ("modules/gke-*",)
_WITHOUT_PODS_OR_NODES = (
    *("terraform-aws-modules/*", "cloudposse/label/*", "hashicorp/subnets/*", "hashicorp/dir/*"),
    *("aws-ia/eks-blueprints-teams/*", "terraform-google-modules/project-factory/*"),
)
_EXCEPT = (EKS, "terraform-aws-modules/autoscaling/aws", "terraform-aws-modules/ec2-instance/aws")
_SERVICE_WORDS = """
    acm acr alb bastion bigquery bucket buckets certificate cloudfront cloudtrail cloudwatch cosmosdb database dns
    dynamodb ecr efs elasticache firehose firewall flowlogs iam identity irsa keyvault kms label lambda loganalytics
    memorystore naming nat network networking networksecuritygroup nsg oidc peering publicip pubsub rds regions
    resourcegroup role roles route53 router s3 securitygroup serviceaccount serviceaccounts serviceprincipal ses sns
    sql sqs sso storageaccount subnet subnets tags tfe tfstate virtualnetwork vnet vpc vpn waf wafs
"""
_SERVICES = frozenset(_SERVICE_WORDS.split())
# The last part of a name in a registry is the module's main provider.
_PROVIDERS_OF_NO_MACHINES = ("auth0", "azuread", "cloudflare", "github", "gitlab", "okta", "pagerduty", "tfe")
_MAY_HOLD_MORE = re.compile("aks|eks|gke|k8s|k3s|rke|kube|cluster|node|pool|worker|helm|controller|operator|agent|csi")


class RemoteModule(NamedTuple):
    source: str  # as it is written, with any `//folder` and `?ref=`
    version: str = ""  # the constraint, for a module in a registry

    @property
    def package(self) -> str:
        """What is downloaded: the source without the folder in it."""
        return split_source(self.source)[0]

    @property
    def folder(self) -> str:
        return split_source(self.source)[1]

    @property
    def name(self) -> str:
        """As in the registry, also for a repository on GitHub that is named as the registry demands."""
        name = self.package.partition("?")[0].lower()
        if repository := _GITHUB.fullmatch(name):
            return repository.expand(r"\1/\3/\2")
        return _DEFAULT_REGISTRY.sub("", name)

    @property
    def major_version(self) -> int | None:
        """The lowest that it may be."""
        found = re.match(r"(?:~>|>=|=|v|\s)*([0-9]{1,9})(?:\.|$)", self.version or self.source.partition("ref=")[2])
        return int(found[1]) if found else None

    @property
    def is_understood(self) -> bool:
        if self.name == EKS and self.major_version is not None and self.major_version < 18:
            return False
        return _is_among(self.folder, _UNDERSTOOD.get(self.name, ())) and not _is_among(self.folder, _NOT_UNDERSTOOD)

    @property
    def is_irrelevant(self) -> bool:
        """It plainly defines neither nodes nor pods: a VPC, an IAM role, a bucket."""
        if _is_among(self.name, _WITHOUT_PODS_OR_NODES) and self.name not in _EXCEPT:
            return True
        if self.name in (EKS, GKE) and self.folder in ("modules/aws-auth", "modules/auth", "modules/workload-identity"):
            return True
        steps = self.name.split("/")
        is_in_registry = len(steps) in (3, 4) and not re.search(r":|github\.com|bitbucket\.org|^\.", self.name)
        title = self.folder.lower() or steps[-2 if is_in_registry else -1].removesuffix(".git")
        if is_in_registry and steps[-1] in _PROVIDERS_OF_NO_MACHINES:
            return True
        words = re.split("[^a-z0-9]", title)
        return not _MAY_HOLD_MORE.search(title) and not _SERVICES.isdisjoint([*words, *map("".join, pairwise(words))])

    @property
    def is_needed(self) -> bool:
        """Whether to download it. Cloud Posse's modules take their names and switches from the label module."""
        is_read = not (is_local(self.source) or self.is_understood or self.is_irrelevant)
        return is_read or self.name == "cloudposse/label/null"


class Settings(NamedTuple):
    """Where a root module may look for files and for other modules."""

    scanned: tuple[Path, ...] = ()  # the folders that the user named. `file()` reads there, and in each module's own
    is_excluded: Callable[[Path], bool] = lambda _: False  # such a file is not opened
    find_module: Callable[[RemoteModule], Path | None] = lambda _: None  # the top folder of its `package`


def is_local(source: str) -> bool:
    return source.startswith(("./", "../", ".\\", "..\\")) or source in (".", "..")


def _is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
