"""Files that define nodes and have no `kind`. Each is given one, so that its reader is found like any other."""

from typing import Any

from taintwise.formats.documents import Document, dig

K3S_GROUP = "config.k3s.io"
TALOS_GROUP = "config.talos.dev"
ARM_GROUP = "management.azure.com"
AKS_TYPE = "microsoft.containerservice/managedclusters"

_K3S_KEYS = frozenset({"node-taint", "node-label", "tls-san", "write-kubeconfig-mode", "cluster-init", "kubelet-arg"})
_TALOS_TAINTS = (
    ("nodeTaints",),
    ("kubelet", "extraConfig", "registerWithTaints"),
    ("kubelet", "extraArgs", "register-with-taints"),
)


def as_node_definition(document: Document) -> Document | None:
    is_kubernetes = document.kind and document.api_version and document.api_version != "v1alpha1"  # that is Talos's
    data = None if is_kubernetes else document.data
    if not isinstance(data, dict):
        return None
    if _is_k3s(data):
        group, kind = K3S_GROUP, "Config"
    elif _is_talos(data):
        group, kind = TALOS_GROUP, document.kind or "MachineConfig"
    elif any(str(dig(each, "type")).lower().startswith(AKS_TYPE) for each in (data, *_arm_resources(data))):
        group, kind = ARM_GROUP, "Template"
    else:
        return None
    return Document(f"{group}/v1", kind, document.origin, None, data)


def _is_k3s(data: dict[Any, Any]) -> bool:
    is_joining = str(data.get("server")).endswith((":6443", ":9345")) and not {"token", "token-file"}.isdisjoint(data)
    return is_joining or any(str(key).removesuffix("+") in _K3S_KEYS for key in data)


def _is_talos(data: dict[Any, Any]) -> bool:
    is_whole = data.get("version") == "v1alpha1" and dig(data, "machine", "type") is not None
    is_node_settings = (data.get("apiVersion"), data.get("kind")) == ("v1alpha1", "KubeNodeConfig")
    return is_whole or is_node_settings or any(dig(data, "machine", *path) for path in _TALOS_TAINTS)


def _arm_resources(holder: Any) -> list[Any]:
    """A list, or from the template language's version 2 on, a mapping."""
    resources = dig(holder, "resources")
    return list(resources.values()) if isinstance(resources, dict) else resources if isinstance(resources, list) else []
