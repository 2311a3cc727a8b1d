"""Reads from a live cluster the Events in which autoscalers say what they do about a Pending pod."""

import asyncio
import time

from msgspec.structs import replace

from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.objects.events import PodEvent, read_event
from taintwise.formats.documents import Document
from taintwise.kube.client import Client
from taintwise.kube.config.kubeconfig import ClientConfig
from taintwise.kube.errors import ForbiddenError, NotServedError
from taintwise.kube.pager import list_pages
from taintwise.kube.resources import Resource
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.text import named

_EVENTS = Resource("", "v1", "events", "Event", namespaced=True)
# A field selector cannot list the reasons that are wanted, so it leaves out the kubelet's many events.
_FIELDS = "involvedObject.kind=Pod,source!=kubelet,reason!=Scheduled"


def add_pod_events(target: ClientConfig, contents: ObjectSet) -> None:
    """Add the Events of the namespaces in which a pod waits for a node. If no pod waits, the cluster is not asked."""
    pods = [*contents.owned_pods, *(pod for pod, _, _ in contents.lone_pods)]
    namespaces = sorted({pod.template.namespace for pod in pods if pod.awaits_node})
    if not namespaces:
        return
    events, hidden = asyncio.run(_read_events(target, namespaces))
    now = time.time()
    for event in events:
        contents.events.append(replace(event, ages=tuple(max(int(now - moment), 0) for moment in event.times)))
    if hidden:
        text = (
            f"RBAC does not let this user list the events of {named('namespace', hidden)}, so taintwise may miss "
            "that an autoscaler is adding a node."
        )
        contents.assumptions.append(Assumption(AssumptionKind.HIDDEN_KIND, text, (_EVENTS.plural,)))


async def _read_events(target: ClientConfig, namespaces: list[str]) -> tuple[list[PodEvent], list[str]]:
    """Return the pods' events, and the namespaces whose events RBAC hides."""
    events = []
    hidden = []
    async with Client(target) as client:
        for namespace in namespaces:
            try:
                async for page in list_pages(client, _EVENTS, namespace=namespace, fields=_FIELDS):
                    for item in page.items:
                        if event := read_event(Document.of_api(item, _EVENTS.api_version, _EVENTS.kind)):
                            events.append(event)
            except ForbiddenError:
                hidden.append(namespace)
            except NotServedError:
                break
    return events, hidden
