"""Read the built-in objects that create pods from a template, such as Deployments, DaemonSets and Jobs."""

from msgspec import Struct

from taintwise.decode.objects import wire
from taintwise.decode.objects.claims import claim_from
from taintwise.decode.objects.entries import toleration_faults
from taintwise.decode.objects.jobs import read_retries
from taintwise.decode.objects.metadata import (
    controller_of,
    name_of,
    namespace_of,
    object_ref,
    read_annotations,
)
from taintwise.decode.objects.node_plugins import csi_drivers_run_by
from taintwise.decode.objects.stray_fields import stray_fields
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.formats.documents import Document, dig
from taintwise.model.frozen import EMPTY, FrozenMap
from taintwise.model.origins import FieldError, FieldPath, OriginKind
from taintwise.model.quotas import QUEUE_LABEL
from taintwise.model.units import epoch_seconds
from taintwise.model.workloads import ObjectRef, Replacement, Workload

OWNER_KINDS = frozenset(
    [("apps", kind) for kind in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")]
    + [("extensions", kind) for kind in ("Deployment", "ReplicaSet", "DaemonSet")]
    + [("batch", "Job"), ("batch", "CronJob"), ("", "ReplicationController")]
)


class DeclaredWorkload(Struct, frozen=True):
    """A workload as the input declares it. `owners.roll_up` may later merge the workload into its owner."""

    workload: Workload
    owner: ObjectRef | None = None
    created: float = 0


def replacement_for(kind: str) -> Replacement:
    """Return how an owner of this kind replaces a deleted pod.

    The answer depends only on the kind's name, because a pod's owner reference says nothing more.
    """
    if kind.endswith("DaemonSet"):
        return Replacement.SAME_NODE
    return Replacement.ONCE_GONE if kind.endswith(("StatefulSet", "PodSet")) else Replacement.AT_ONCE


def field_faults(document: Document, spec_path: FieldPath) -> tuple[FieldError, ...]:
    """Return the mistakes in the tolerations of the pod spec at `spec_path`. A live object has none."""
    if document.origin.kind is OriginKind.LIVE:
        return ()
    data, place = document.data, document.place(*spec_path, "tolerations")
    return (*toleration_faults(dig(data, *place.path), place), *stray_fields(data, place))


def read_workload(document: Document, templates: PodTemplateCache) -> DeclaredWorkload:
    """Read a built-in workload, such as a Deployment or a CronJob. Its kind must be in `OWNER_KINDS`."""
    written = document.typed(wire.Owner)
    metadata, spec = written.metadata, written.spec
    spec_path: FieldPath = ("spec", "template", "spec")
    if document.kind == "CronJob":
        # Kueue sees the Jobs, so a CronJob names its queue in the Jobs' labels.
        job_metadata = spec.job_template and spec.job_template.metadata
        if job_metadata and (queue := dig(job_metadata.labels, QUEUE_LABEL)):
            metadata.labels = metadata.labels | {QUEUE_LABEL: str(queue)}
        spec = (spec.job_template and spec.job_template.spec) or wire.OwnerSpec()
        spec_path = ("spec", "jobTemplate", *spec_path)
    pod = spec.template or wire.PodTemplate()
    if spec.volume_claim_templates:
        _drop_overridden_volumes(document, spec, pod.spec)
    namespace, owner = namespace_of(metadata), controller_of(metadata)
    # Such a Job starts a replacement only after the old pod has terminated.
    waits_for_failure = spec.pod_replacement_policy == "Failed" or spec.pod_failure_policy is not None
    workload = Workload(
        ref=object_ref(document.api_version, document.kind, namespace, name_of(metadata)),
        template=templates.of(namespace, pod.metadata.labels, pod.spec),
        replacement=Replacement.ONCE_GONE if waits_for_failure else replacement_for(document.kind),
        replicas=_job_replicas(written, spec) if document.group == "batch" else spec.replicas,
        labels=templates.shared(FrozenMap(metadata.labels)),
        annotations=templates.shared(FrozenMap(read_annotations(pod.metadata) | read_annotations(metadata))),
        terminating=bool(metadata.deletion_timestamp),
        uid=metadata.uid,
        min_ready_seconds=spec.min_ready_seconds if isinstance(spec.min_ready_seconds, int) else 0,
        is_recreated=dig(spec.strategy, "type") == "Recreate",
        is_ordered=document.kind == "StatefulSet" and spec.pod_management_policy != "Parallel",
        jobs=FrozenMap({name_of(metadata): read_retries(written, spec)}) if document.group == "batch" else EMPTY,
        origin=document.origin,
        spec_path=spec_path,
        claim_templates=tuple(claim_from(claim) for claim in spec.volume_claim_templates),
        runs_csi_drivers=csi_drivers_run_by(dig(document.data, *spec_path)) if document.kind == "DaemonSet" else (),
        # If a controller created this object, any faults are reported on the owner.
        field_errors=() if owner and metadata.uid else field_faults(document, spec_path),
    )
    return DeclaredWorkload(workload, owner, epoch_seconds(metadata.creation_timestamp) or 0)


def _drop_overridden_volumes(document: Document, spec: wire.OwnerSpec, pod_spec: wire.PodSpec) -> None:
    """Remove each volume that has the name of a claim template, as the StatefulSet controller does."""
    overridden = [claim.metadata.name for claim in spec.volume_claim_templates]
    kept = []
    for position, volume in enumerate(pod_spec.volumes):
        if dig(document.data, "spec", "template", "spec", "volumes", position, "name") not in overridden:
            kept.append(volume)
    pod_spec.volumes = tuple(kept)


def _job_replicas(job: wire.Owner, spec: wire.OwnerSpec) -> int:
    """Return how many pods a Job or CronJob runs at once: 0 if it has finished or is suspended."""
    has_ended = any(
        condition.type in ("Complete", "Failed") and condition.status == "True" for condition in job.status.conditions
    )
    # The manifest of a Job for Kueue is suspended only until Kueue starts the Job.
    is_for_kueue = QUEUE_LABEL in job.metadata.labels and not job.metadata.uid and job.spec.job_template is None
    return 0 if has_ended or (job.spec.suspend and not is_for_kueue) else spec.parallelism


def is_patch(document: Document, workload: Workload) -> bool:
    """Decide whether the document is only a fragment of a workload, such as a Kustomize patch."""
    data = document.data
    containers = dig(data, *workload.spec_path, "containers")
    if not isinstance(containers, list) or not containers:
        return not workload.field_errors
    lacks_selector = document.api_version == "apps/v1" and dig(data, "spec", "selector") is None
    return lacks_selector and not all(dig(container, "image") for container in containers)
