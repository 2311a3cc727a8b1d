"""The `config.yaml` of k3s and RKE2, with the files of its `config.yaml.d`. Each stands for the nodes that have it."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from taintwise.catalog.taints import CONTROL_PLANE_KEYS
from taintwise.decode.pools.builder import PoolBuilder
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field

_SERVER_KEYS = ("tls-san", "cluster-init", "disable", "cni", "write-kubeconfig-mode", "datastore-endpoint")
_ADDON_NAMES = {"local-storage": "local-path-provisioner"}


def read(objects: list[Field]) -> Iterator[ClusterDefinition]:
    by_config = defaultdict(list)
    for root in objects:
        file = PurePath(root.file)
        is_drop_in = file.parent.name.endswith(".yaml.d")
        by_config[file.parent.with_suffix("") if is_drop_in else file].append((is_drop_in, file, root))
    for config, files in by_config.items():
        yield _definition(config, [root for *_, root in sorted(files, key=lambda each: each[:2])])


def _definition(config: PurePath, files: list[Field]) -> ClusterDefinition:
    names = _values(files, "node-name")
    name = names[-1].text() if names else ""
    builder = PoolBuilder(name or (config.stem == "config" and config.parent.name) or config.stem, files[0])
    for field in _values(files, "node-taint"):
        for text in field.text().split(","):
            builder.taints.read_string(field, text)
    for field in _values(files, "node-label"):
        builder.read_label_pairs(field)
    for field in _values(files, "kubelet-arg"):
        builder.judge_script(f"--{field.text().lstrip('-')}", field)
    # A server that joins another has `server` too, so a file with only that may be either.
    is_server = not _values(files, "server") or any(_values(files, key) for key in _SERVER_KEYS)
    for key in (*CONTROL_PLANE_KEYS, "node-role.kubernetes.io/etcd"):
        builder.label_if((is_server and key == CONTROL_PLANE_KEYS[0]) or None, key)
    builder.single_node(name)
    is_first = not _values(files, "server") and any(_values(files, key) for key in _SERVER_KEYS)
    found = ClusterDefinition(files[0], builder.name, _platform(config, files), is_whole=is_first)
    if not any(field.flag() for field in _values(files, "disable-agent")):
        found.pools.append(builder)
    disabled = (each.strip() for field in _values(files, "disable") for each in field.text().split(","))
    found.disabled_addons = {_ADDON_NAMES.get(each, each) for each in disabled}
    found.gaps.append("a k3s or RKE2 node may join with flags, or with a config.yaml that is not in the input")
    return found


def _values(files: list[Field], key: str) -> list[Field]:
    """A later file replaces a key's values, unless it ends the key with +."""
    found: list[Field] = []
    for root in files:
        for field, is_added in ((root[key], False), (root[f"{key}+"], True)):
            if field.value is not None:
                own = field.items() if isinstance(field.value, list) else [field]
                found = [*found, *own] if is_added else own
    return [field for field in found if field]


def _platform(config: PurePath, files: list[Field]) -> str:
    """The two share the format, so only the path and a few values tell them apart."""
    joins_rke2 = any(field.text().endswith(":9345") for field in _values(files, "server"))
    if joins_rke2 or _values(files, "cni") or "rke2" in str(config).lower():
        return "rke2"
    return "k3s" if "k3s" in str(config).lower() else ""
