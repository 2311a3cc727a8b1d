"""Decides whether the devices that one node can use are enough for a pod's requests.

Where a feature is not modelled or the input lacks something, the allocator assumes the case that favours the pod, and
reports the cause. So a refusal is always certain, and so is a fit that has no `unknown_cause`.
"""

import math
from collections.abc import Collection, Sequence
from itertools import chain, product
from typing import NamedTuple

from taintwise.model.devices import Device, DeviceId, DeviceRequest
from taintwise.model.taints import Taint
from taintwise.scheduling.devices.inventory import DeviceInventory
from taintwise.scheduling.devices.selectors import matches_selectors
from taintwise.scheduling.devices.taints import tolerates_device_taint

_MOST_DEVICES = 32  # the API's limit on the devices of one claim
_MOST_COMBINATIONS = 64  # with more combinations of alternatives than this, the answer is unknown
Requests = Sequence[tuple[DeviceRequest, ...]]  # each request is a tuple of alternatives, one of which must be met


class Allocation(NamedTuple):
    """One way to meet a pod's requests. If `unknown_cause` is set, the real scheduler may still refuse the pod."""

    devices: Collection[DeviceId] = ()  # the devices that the pod would take
    unknown_cause: str = ""


class _Offer(NamedTuple):
    """The devices that one request could use, and how many of them the request needs for itself alone."""

    devices: list[DeviceId]
    needed: int
    unknown_cause: str


class Allocator:
    """Assigns devices to requests. It keeps no record: the caller says which devices are in use."""

    def __init__(self, inventory: DeviceInventory) -> None:
        self._inventory = inventory

    def allocate(self, requests: Requests, devices: Sequence[Device], used: Collection[DeviceId]) -> Allocation | None:
        """Return a way to meet all the requests from the devices that are not `used`, or None if there is no way."""
        offers_by_request = []
        unknown_cause = ""
        for alternatives in requests:
            offers = []
            for request in alternatives:
                if offer := self._offer(request, devices, used):
                    offers.append(offer)
                    unknown_cause = unknown_cause or offer.unknown_cause
            offers_by_request.append(offers)
        if math.prod(map(len, offers_by_request)) > _MOST_COMBINATIONS:
            return Allocation(unknown_cause="the pod's claims have too many alternatives to try")

        # Try each way to choose one alternative for every request.
        for chosen in product(*offers_by_request):
            if sum(offer.needed for offer in chosen) > _MOST_DEVICES:
                cause = f"allocating more than {_MOST_DEVICES} devices to a pod is not checked"
                return Allocation(unknown_cause=cause)
            slots = []
            for offer in chosen:
                slots += [offer.devices] * offer.needed
            assigned = _assign(slots)
            if assigned is not None:
                return Allocation(assigned, unknown_cause)
        return None

    def blocking_taints(self, requests: Requests, devices: Sequence[Device]) -> list[Taint]:
        """Return the untolerated taints that are certainly on devices which the requests select, or might select."""
        taints: set[Taint] = set()
        for request, device in product(chain.from_iterable(requests), devices):
            if self._selects(request, device) is not False:
                taints.update(taint for taint, is_sure in self._untolerated(request, device).items() if is_sure)
        return sorted(taints)

    def _selects(self, request: DeviceRequest, device: Device) -> bool | None:
        """Return whether the device passes the selectors of the request and of its class; None if unknown."""
        device_class = self._inventory.cluster.device_classes.get(request.device_class)
        return matches_selectors(device, device_class.selectors + request.selectors) if device_class else None

    def _untolerated(self, request: DeviceRequest, device: Device) -> dict[Taint, bool]:
        """Return the device's taints that the request does not tolerate, each with whether it is certain."""
        taints = self._inventory.taints(device).items()
        return {taint: is_sure for taint, is_sure in taints if not tolerates_device_taint(request.tolerations, taint)}

    def _offer(self, request: DeviceRequest, devices: Sequence[Device], used: Collection[DeviceId]) -> _Offer | None:
        """Return the devices that one request could use, or None if they are certainly too few."""
        wants_all = request.count is None
        usable = []
        unknown_cause = ""
        for device in devices:
            is_selected = self._selects(request, device)
            if is_selected is False:
                continue
            is_taken = device.id in used and not (device.is_shareable or request.has_admin_access)
            if not is_taken and not any(self._untolerated(request, device).values()):
                usable.append(device)
                unknown_cause = unknown_cause or self._why_unknown(request, device, is_selected)
            elif wants_all:
                # A request for all the matching devices fails if even one of them is taken or tainted.
                if is_selected and not request.asks_for_capacity:
                    return None
                unknown_cause = unknown_cause or self._why_unknown(request, device, is_selected)
        if not usable:
            return None

        ids = [device.id for device in usable]
        may_share = request.has_admin_access or any(device.is_shareable for device in usable)
        if may_share or (wants_all and unknown_cause):
            # How many devices the request takes is unknown. Counting none favours the pod.
            return _Offer(ids, 0, unknown_cause)
        needed = request.count or len(ids)
        return _Offer(ids, needed, unknown_cause) if needed <= len(ids) else None

    def _why_unknown(self, request: DeviceRequest, device: Device, is_selected: bool | None) -> str:
        """Return why it is unknown whether the request can use this device, or "" if that is known."""
        if is_selected is None:
            return f"the CEL selector of its request for class {request.device_class} cannot be evaluated"
        if taints := self._untolerated(request, device):
            return f"a DeviceTaintRule may add the device taint {next(iter(taints))} to the devices"
        if (device.id.driver, device.id.pool) in self._inventory.incomplete_pools:
            return f"the input lacks some ResourceSlices of a pool of {device.id.driver}"
        if device.is_shareable or device.uses_counters or request.asks_for_capacity or request.has_admin_access:
            return "allocating shared or partitioned devices is not checked"
        return ""


def _assign(slots: list[list[DeviceId]]) -> Collection[DeviceId] | None:
    """Choose a different device for each slot, or return None if that is impossible.

    A slot is the need for one device, given as the list of devices that would do. This is bipartite matching by
    augmenting paths: a slot may take a device from another slot, if that slot can move to another device.
    """
    holders: dict[DeviceId, int] = {}

    def fill(slot: int, seen: set[DeviceId]) -> bool:
        """Give the slot a device, moving other slots if needed. Return whether that was possible."""
        # Free devices are tried first.
        for device in sorted(slots[slot], key=lambda candidate: candidate in holders):
            if device not in seen:
                seen.add(device)
                if device not in holders or fill(holders[device], seen):
                    holders[device] = slot
                    return True
        return False

    for slot in range(len(slots)):
        if not fill(slot, set()):
            return None
    return holders.keys()
