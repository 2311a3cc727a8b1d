import contextlib
import itertools

import pytest

from controller.support import Controller
from controlplane import manifests as m

# All that docs/controller.md says the controller needs.
RULES = [
    m.rule("nodes pods", "get list watch patch"),
    m.rule("pods/eviction events", "create"),
    m.rule("namespaces persistentvolumeclaims persistentvolumes", "list watch"),
    m.rule("daemonsets deployments statefulsets replicasets", "list watch", "apps"),
    m.rule("poddisruptionbudgets", "list watch", "policy"),
    m.rule("priorityclasses", "list watch", "scheduling.k8s.io"),
    m.rule("nodepools", "list watch", "karpenter.sh"),
    m.rule("leases", "get create update", "coordination.k8s.io"),
]


@pytest.fixture
def controller_kubeconfig():
    """Makes the kubeconfig with which the controller reaches a plane. `cluster` adds to its cluster entry."""

    def make(plane, cluster=None):
        return plane.kubeconfig(plane.service_account_token("taintwise", rules=RULES), cluster=cluster)

    return make


@pytest.fixture
def controller(controller_kubeconfig, tmp_path):
    """Makes a `Controller` for a plane and a policy. Name it after the plane's fixture, so that it stops first."""
    serials = itertools.count()
    with contextlib.ExitStack() as stack:

        def make(plane, policy, *flags, cluster=None):
            folder = tmp_path / f"controller-{next(serials)}"
            folder.mkdir()
            made = Controller(folder, controller_kubeconfig(plane, cluster), policy, flags)
            stack.callback(made.finish)
            return made

        yield make
