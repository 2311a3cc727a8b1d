"""A release on an API server: its dry run, its certificate, and what happens while it is down."""

import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from chart.release import NAME, exchange, submit
from controlplane import ApiError, wait_until
from controlplane import manifests as m

POLICY = {
    "gates": [{"name": "net", "taint": m.taint("example.com/net"), "conditions": [{"type": "Net"}]}],
    "inject": [{"match": {"name": "dns"}, "tolerations": [m.toleration("pool")]}],
    "restrict": [{"taint": {"key": "gpu"}, "action": "deny"}],
}
IN_BREACH = m.deployment("a", tolerations=[m.toleration("gpu")])


def test_a_dry_run_changes_and_denies_nothing(api_server, install):
    replica = install(api_server, POLICY, dryRun=True).start()
    node, pod = api_server.client.create(m.node("a")), api_server.client.create(m.pod("dns"))
    assert (node["spec"], node["metadata"].get("annotations")) == ({}, None)
    assert m.toleration("pool") not in pod["spec"]["tolerations"]
    assert "allowed only because this is a dry run" in submit(api_server, IN_BREACH).warnings[0]
    told = {(each["reason"].partition(" without")[0], each["dryRun"]) for each in replica.logged("action")}
    assert {("the node is registering", True), ("the pod is created", True)} <= told
    assert replica.passes(replica.liveness)
    assert replica.terminate() == 0


def served_by(replica):
    return ssl.get_server_certificate(("127.0.0.1", replica.webhook_port))


def test_replicas_agree_on_a_certificate_and_renew_it_with_no_review_lost(api_server, install):
    release = install(api_server, POLICY)
    replicas = [release.replica(), release.replica()]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda replica: replica.start(), replicas))
    first = release.secret()
    assert sum(len(replica.logged("certificate issued")) for replica in replicas) == 1
    assert {served_by(replica) for replica in replicas} == {first["tls.crt"]}
    assert release.bundles() == {first["ca.crt"]}
    trusting = ssl.create_default_context(cadata=first["ca.crt"])
    assert [exchange(replica.webhook_port, "GET", "/readyz", tls=trusting)[0] for replica in replicas] == [200, 200]
    wait_until(lambda: sum(replica.metric("taintwise_leader") for replica in replicas) == 1)
    wait_until(lambda: submit(api_server, IN_BREACH).verdict == "denied")

    # A replica that wants a far longer validity finds the certificate due.
    release.upgrade(webhook=release.values["webhook"] | {"certificate": {"validity": "87600h"}})
    assert (release.secret(), release.bundles()) == (first, {first["ca.crt"]})
    replicas[1].stop()
    release.replica().start()

    def is_renewed():
        assert submit(api_server, IN_BREACH).verdict == "denied"
        return served_by(replicas[0]) == release.secret()["tls.crt"] != first["tls.crt"]

    wait_until(is_renewed)
    (bundle,) = release.bundles()
    assert bundle.endswith(first["ca.crt"])
    assert exchange(replicas[0].webhook_port, "GET", "/readyz", tls=ssl.create_default_context(cadata=bundle))[0] == 200


@pytest.mark.conformance
def test_reviews_go_on_through_several_lives_of_a_certificate(api_server, install):
    replica = install(api_server, POLICY, webhook={"certificate": {"validity": "20s"}}).start()

    def has_renewed_twice():
        assert submit(api_server, IN_BREACH).verdict == "denied"
        return len(replica.logged("certificate loaded")) > 2

    wait_until(has_renewed_twice, timeout=120)


def test_while_it_is_down_even_fail_closed_lets_nodes_and_its_own_pods_and_replacements_in(api_server, install):
    stored = api_server.client.create(IN_BREACH)
    install(api_server, POLICY, webhook={"failurePolicy": "Fail"})
    wait_until(lambda: submit(api_server, m.pod("a")).status == 500)
    with pytest.raises(ApiError, match="failed calling webhook"):
        api_server.client.create(m.pod("a", labels={"app.kubernetes.io/name": "taintwise"}))
    assert api_server.client.create(m.node("a"))["spec"] == {}
    assert submit(api_server, m.pod("a", NAME, labels={"app.kubernetes.io/name": "taintwise"})).status == 201
    assert submit(api_server, m.pod("a"), user="system:serviceaccount:kube-system:daemon-set-controller").status == 201
    assert submit(api_server, stored | {"spec": stored["spec"] | {"replicas": 2}}, method="PUT").status == 200
