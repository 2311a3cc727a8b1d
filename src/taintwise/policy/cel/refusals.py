"""Find the parts of a Policy that the webhook can enforce but CEL cannot, so that the export can refuse them."""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct

from taintwise.model.origins import FieldPath
from taintwise.model.policy import Policy
from taintwise.model.quantities import is_extended_resource
from taintwise.policy.cel.restrict import plugins_of
from taintwise.scheduling.node_states import MEMORY_PRESSURE


class WebhookDifference(StrEnum):
    """A way in which an exported admission policy would decide differently from the webhook."""

    OWNER_METADATA = "owner-metadata"
    NAMESPACE_TOLERATIONS = "namespace-tolerations"


class ExportRefusal(Struct, frozen=True):
    """One field of the Policy that cannot be exported exactly, and why."""

    path: FieldPath
    difference: WebhookDifference
    cause: str
    consequence: str  # what the admission policy does if the user exports it anyway


def keys_plugins_may_tolerate(policy: Policy) -> list[str]:
    """Return the denied taint keys for which an admission plugin might add a toleration.

    The webhook infers the platform, and so its plugins, from the nodes. An export cannot do that. The list is empty if
    the policy states the platform or the plugins.
    """
    if policy.cluster.platform or policy.cluster.admission_plugins is not None:
        return []
    keys = (entry.taint.key for entry in policy.restrict if entry.action == "deny")
    return [key for key in dict.fromkeys(keys) if is_extended_resource(key) or key == MEMORY_PRESSURE.key]


def export_refusals(policy: Policy, *, restrict: bool) -> Iterator[ExportRefusal]:
    """Yield each field that cannot be exported exactly. `restrict` says whether that section is exported.

    `inject` is checked even if only `restrict` is exported, because injected tolerations are exempt from `restrict`.
    """
    for position, entry in enumerate(policy.inject):
        for key, description in (("labels", "labels"), ("role", "role annotation")):
            if not entry.dry_run and getattr(entry.match, key) is not None:
                cause = (
                    f"an admission policy cannot read the {description} of a pod's Deployment, StatefulSet or DaemonSet"
                )
                path = ("inject", position, "match", key)
                yield ExportRefusal(
                    path, WebhookDifference.OWNER_METADATA, cause, f"match on the pod's own {description}"
                )
    if restrict and "PodTolerationRestriction" in plugins_of(policy):
        is_listed = "PodTolerationRestriction" in (policy.cluster.admission_plugins or ())
        yield ExportRefusal(
            ("cluster", "admissionPlugins" if is_listed else "platform"),
            WebhookDifference.NAMESPACE_TOLERATIONS,
            "an admission policy cannot read the default tolerations that PodTolerationRestriction adds from a "
            "namespace",
            "check those tolerations like the pod's own tolerations",
        )
