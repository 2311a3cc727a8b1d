"""Builders of plain manifests that the API server accepts. They need no cluster.

Pods and workloads take `pod_spec`'s arguments, where any other keyword is a field of the pod's spec, spelt as in YAML:
`deployment("web", replicas=2, tolerations=[toleration("gpu")], nodeSelector={"pool": "gpu"})`.
A workload's pods are labelled `app: <name>`.
"""

import uuid
from datetime import UTC, datetime

NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"
UNSCHEDULABLE = "node.kubernetes.io/unschedulable"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
IMAGE = "example.com/app:1"
RBAC = "rbac.authorization.k8s.io"


def manifest(api_version, kind, name, namespace=None, *, labels=None, annotations=None, **fields):
    metadata = _given(name=name, namespace=namespace, labels=labels, annotations=annotations)
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **_given(**fields)}


def taint(key, value=None, effect="NoSchedule"):
    return _given(key=key, value=value, effect=effect)


def toleration(key=None, value=None, effect=None, *, seconds=None, operator=None):
    """Exists without a value and Equal with one. `seconds` implies NoExecute. With no argument it tolerates all."""
    operator = operator or ("Exists" if value is None else "Equal")
    effect = effect or (None if seconds is None else "NoExecute")
    return _given(key=key, operator=operator, value=value, effect=effect, tolerationSeconds=seconds)


def timestamp(moment=None):
    return (moment or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def condition(kind, status, *, reason="", since=None):
    """Of a node or a pod. `status` is a bool or a string, and `since` a datetime."""
    return {
        "type": kind,
        "status": str(status),
        "reason": reason,
        "message": "",
        "lastTransitionTime": timestamp(since),
    }


def is_ready(node_or_pod):
    conditions = node_or_pod.get("status", {}).get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def node(
    name,
    *,
    labels=None,
    annotations=None,
    taints=None,
    zone=None,
    unschedulable=None,
    ready=True,
    conditions=(),
    cpu="4",
    memory="16Gi",
    pods="110",
    allocatable=None,
):
    room = {"cpu": str(cpu), "memory": memory, "pods": str(pods), **(allocatable or {})}
    labels = {HOSTNAME: name, "kubernetes.io/os": "linux", **({ZONE: zone} if zone else {}), **(labels or {})}
    reported = [condition("Ready", ready, reason="KubeletReady" if ready is True else "KubeletNotReady"), *conditions]
    status = {
        "capacity": room,
        "allocatable": dict(room),
        "conditions": [{**each, "lastHeartbeatTime": timestamp()} for each in reported],
        "nodeInfo": {"bootID": str(uuid.uuid4())},
    }
    spec = _given(taints=taints, unschedulable=unschedulable)
    return manifest("v1", "Node", name, labels=labels, annotations=annotations, spec=spec, status=status)


def pod_spec(*, node=None, cpu=None, memory=None, **fields):
    """One container, "app". `node` is the nodeName; `cpu` and `memory` are its requests."""
    requests = _given(cpu=cpu and str(cpu), memory=memory)
    container = _given(name="app", image=IMAGE, resources={"requests": requests} if requests else None)
    return {"containers": [container], **_given(nodeName=node), **_given(**fields)}


def running(containers=("app",), *, ready=True, since=None):
    """The status of a pod whose containers have started, each with a new ID."""
    statuses = [
        {
            "name": name,
            "image": IMAGE,
            "imageID": IMAGE,
            "containerID": f"containerd://{uuid.uuid4().hex}",
            "ready": ready,
            "started": True,
            "restartCount": 0,
            "state": {"running": {"startedAt": timestamp(since)}},
        }
        for name in containers
    ]
    states = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready, "Ready": ready}
    conditions = [condition(kind, status, since=since) for kind, status in states.items()]
    return {"phase": "Running", "startTime": timestamp(since), "conditions": conditions, "containerStatuses": statuses}


def pod(name, namespace="default", *, labels=None, annotations=None, owner=None, status=None, **spec):
    """`owner` is its controller's manifest, and `status` is, for one, `running()`."""
    made = manifest("v1", "Pod", name, namespace, labels=labels, annotations=annotations, spec=pod_spec(**spec))
    if owner:
        made["metadata"]["ownerReferences"] = [owner_reference(owner)]
    return {**made, **_given(status=status)}


def owner_reference(owner):
    name = owner["metadata"]["name"]
    uid = owner["metadata"].get("uid") or str(uuid.uuid5(uuid.NAMESPACE_OID, f"{owner['kind']}/{name}"))
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": True}


def deployment(name, namespace="default", *, replicas=1, **options):
    return _workload("apps/v1", "Deployment", name, namespace, {"replicas": replicas}, **options)


def replicaset(name, namespace="default", *, replicas=1, **options):
    return _workload("apps/v1", "ReplicaSet", name, namespace, {"replicas": replicas}, **options)


def statefulset(name, namespace="default", *, replicas=1, **options):
    return _workload("apps/v1", "StatefulSet", name, namespace, {"replicas": replicas, "serviceName": name}, **options)


def daemonset(name, namespace="default", **options):
    return _workload("apps/v1", "DaemonSet", name, namespace, {}, **options)


def job(name, namespace="default", *, parallelism=1, **options):
    options = {"restartPolicy": "Never", **options}
    made = _workload("batch/v1", "Job", name, namespace, {"parallelism": parallelism}, **options)
    del made["spec"]["selector"]  # The API server generates it.
    return made


def pdb(name, namespace="default", *, labels=None, **spec):
    """It selects `labels`, or else `app: <name>`. Give minAvailable or maxUnavailable."""
    selector = {"matchLabels": {"app": name} if labels is None else labels}
    return manifest("policy/v1", "PodDisruptionBudget", name, namespace, spec={"selector": selector, **spec})


def namespace(name, *, labels=None, annotations=None):
    return manifest("v1", "Namespace", name, labels=labels, annotations=annotations)


def service_account(name, namespace="default"):
    return manifest("v1", "ServiceAccount", name, namespace)


def rule(resources, verbs="get list watch", group=""):
    """An RBAC rule, from words: `rule("nodes pods", "list")`."""
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


def cluster_role_for(account, namespace, rules):
    """A ClusterRole, and its binding to a ServiceAccount."""
    name = f"{namespace}-{account}"
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": namespace}]
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    return [
        manifest(f"{RBAC}/v1", "ClusterRole", name, rules=rules),
        manifest(f"{RBAC}/v1", "ClusterRoleBinding", name, subjects=subjects, roleRef=role),
    ]


def _workload(api_version, kind, name, namespace, fields, *, labels=None, annotations=None, **spec):
    """`labels` and `annotations` go on both the workload and its pods."""
    labels = {"app": name, **(labels or {})}
    metadata = _given(labels=dict(labels), annotations=annotations and dict(annotations))
    template = {"metadata": metadata, "spec": pod_spec(**spec)}
    fields = {**fields, "selector": {"matchLabels": {"app": labels["app"]}}, "template": template}
    return manifest(api_version, kind, name, namespace, labels=labels, annotations=annotations, spec=fields)


def _given(**fields):
    return {key: value for key, value in fields.items() if value is not None}
