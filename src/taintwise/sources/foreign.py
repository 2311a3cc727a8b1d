"""Recognises files that belong to other tools, such as Jinja templates, Jsonnet and Pulumi projects.

Such a file never stops a run. It is reported as unread if its text suggests pods or nodes, and is skipped otherwise.
Each `unread_*` function returns the entry to report, or None to skip the file.

*Unread* input is input that taintwise could not check, and lists in its report.
"""

import re
from pathlib import PurePath

from taintwise.decode.placeholders import RENDER_IT
from taintwise.model.origins import Location
from taintwise.model.unread import Unread, UnreadKind

TEMPLATE_SUFFIXES = (".j2", ".jinja", ".jinja2", ".tpl", ".tmpl", ".gotmpl", ".tftpl", ".erb", ".template", ".in")
PROGRAM_SUFFIXES = (".jsonnet", ".libsonnet", ".cue", ".dhall", ".pkl", ".bicep", ".hcl")
# A program in a general language is known by the file that marks its project.
_PROJECT_FILES = {
    "Pulumi.yaml": "Pulumi",
    "Pulumi.yml": "Pulumi",
    "cdk.json": "AWS CDK",
    "cdk8s.yaml": "cdk8s",
    "cdktf.json": "CDK for Terraform",
}

_HEADER_KEYS = [
    re.compile(rf"""(?:^|[{{,])[ \t-]*["']?{key}["']?[ \t]*:""", re.MULTILINE) for key in ("apiVersion", "kind")
]
_COMMENT = re.compile(r"^[ \t]*(?:#(?!@)|//).*", re.MULTILINE)
_WORKLOAD = re.compile(
    r"""(?<![- ]  )\bkind["']?: *["']?(?:Deployment|StatefulSet|DaemonSet|ReplicaSet|Job|CronJob|Pod|HelmRelease)\b"""
    r"|\b(?:deployment|statefulSet|daemonSet|cronJob)\.new\(|\bcontainers\+?:"
)
_TOLERATIONS = re.compile(r"""[tT]olerations["']?\+?[ \t]*[:=]\s*(?:- |\[\s*[^\s\]]|\{[{%]|[$%]\{)""")
_TAINTS = re.compile(r"""[tT]aints["']?\+?[ \t]*[:=]\s*(?:- |[\[{]\s*[^\s\]}])""")
_NODES = re.compile(
    r"""\bkind["']?: *["']?(?:Node|NodePool|ClusterConfig|MachineDeployment|MachinePool|MachineSet|InstanceGroup)\b"""
    r"|(?:\b(?:managedNodeGroups|nodeGroups|agentPoolProfiles|node_pools)|\B_managed_node_groups)"
    r"[\"']?\+?[ \t]*[:=]\s*[-\[{]"
    r"|AWS::EKS::Nodegroup|managedClusters/agentPools"
)
# Each pattern can match only if the text has one of these words. Looking for the words first is many times faster.
_NEEDED_WORDS = {
    _WORKLOAD: ("kind", ".new(", "containers"),
    _TOLERATIONS: ("olerations",),
    _TAINTS: ("aints",),
    _NODES: ("kind", "odeGroups", "agentPool", "node_pools", "node_groups", "Nodegroup"),
}
_SCHEMA = re.compile(r'"\$schema": *"https?://json-schema\.org')


def looks_like_manifest(text: str) -> bool:
    """Guess, without parsing, whether the text is meant to be a Kubernetes object."""
    stated = sum(key.search(text) is not None for key in _HEADER_KEYS)
    return stated == 2 or (stated == 1 and all(re.search(f"(?m)^{key}:", text) for key in ("metadata", "spec")))


def may_define_pods_or_nodes(text: str) -> bool:
    """Guess, without parsing, whether the text mentions a workload, a node, a toleration or a taint."""
    text = _COMMENT.sub("", text)
    return any(_find(sign, text) for sign in (_WORKLOAD, _TOLERATIONS, _TAINTS, _NODES))


def is_encrypted(head: bytes) -> bool:
    """Return whether a file starts like one that git-crypt or Ansible Vault encrypted."""
    return head.startswith((b"\0GITCRYPT", b"$ANSIBLE_VAULT;"))


def unread_encrypted(file: str) -> Unread | None:
    """Return the report entry for an encrypted file, or None if a path such as `secrets/db.yaml` suggests secrets."""
    unread = Unread(
        kind=UnreadKind.FILE,
        location=Location(file, 1),
        cause="the file is encrypted",
        hint="Decrypt the file, or leave the file out with --exclude.",
    )
    path = PurePath(file.lower())
    return None if "secret" in path.name or {"secret", "secrets"}.intersection(path.parts) else unread


def unread_project(file: str) -> Unread | None:
    """Return the report entry for a file that marks a Pulumi or CDK project, such as `cdk.json`, or else None."""
    if not (tool := _PROJECT_FILES.get(PurePath(file).name)):
        return None
    return Unread(
        kind=UnreadKind.TEMPLATE,
        location=Location(file, 1),
        cause="the file belongs to a program that taintwise does not run",
        detail=tool,
        hint=(
            "Add the deployed objects with --cluster. If the program creates no pods or nodes, leave the file out "
            "with --exclude."
        ),
        may_define_nodes=True,
    )


def unread_template(file: str, text: str, line: int = 0) -> Unread | None:
    """Return the report entry for a template that mentions pods or nodes, or else None.

    The entry points to `line`. If `line` is 0, the entry points to the line of the mention.
    """
    cause = "the file is a template, and its content is known only after rendering"
    return _unread_if_matching(
        UnreadKind.TEMPLATE, file, text, (_TOLERATIONS, _TAINTS, _WORKLOAD), cause, RENDER_IT, line
    )


def unread_program(file: str, text: str) -> Unread | None:
    """Return the report entry for a file such as Jsonnet or CUE that mentions pods or nodes, or else None."""
    cause = "the file is in a language that taintwise does not run"
    hint = "Check the manifests or the plan that the file produces."
    return _unread_if_matching(UnreadKind.TEMPLATE, file, text, (_TOLERATIONS, _TAINTS, _WORKLOAD), cause, hint)


def unread_data(file: str, text: str) -> Unread | None:
    """Return the report entry for YAML or JSON that has tolerations, taints or pools, or else None.

    Call this for a file that holds no Kubernetes object, such as Helm values.
    """
    cause = (
        "the file has tolerations, taints or node pools, but is not a Kubernetes object, and no other input uses "
        "the file"
    )
    hint = (
        "If the file has Helm values, pass it with --values, or list it under `clusters` in the policy. If another "
        "tool reads the file, check that tool's output."
    )
    return _unread_if_matching(UnreadKind.FILE, file, text, (_TOLERATIONS, _TAINTS), cause, hint)


def _find(sign: re.Pattern[str], text: str) -> re.Match[str] | None:
    """Return the first match of one of the patterns in `_NEEDED_WORDS`."""
    return sign.search(text) if any(word in text for word in _NEEDED_WORDS[sign]) else None


def _unread_if_matching(
    kind: UnreadKind, file: str, text: str, signs: tuple[re.Pattern[str], ...], cause: str, hint: str, line: int = 0
) -> Unread | None:
    """Return an unread entry if the text has a sign of nodes or one of `signs`, and None otherwise."""
    if ".md." in file or _SCHEMA.search(text):  # documentation and schemas only describe such fields
        return None
    text = _COMMENT.sub("", text)
    nodes = _find(_NODES, text)
    match = nodes
    for sign in signs:
        match = match or _find(sign, text)
    if match is None:
        return None
    location = Location(file, line or text.count("\n", 0, match.start()) + 1)
    return Unread(kind=kind, location=location, cause=cause, hint=hint, may_define_nodes=nodes is not None)
