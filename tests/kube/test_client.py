import asyncio
import json

import pytest

from controlplane import manifests as m
from controlplane import wait_until
from kube.support import CONFIG_MAPS, asynchronous, config_map, connect, name_of
from taintwise.kube.discovery import served_resources, served_versions
from taintwise.kube.errors import ApiError, ConflictError, ForbiddenError, NotFoundError, NotLeaderError, NotServedError
from taintwise.kube.pager import list_pages
from taintwise.kube.resources import NODES, PODS, Resource


async def pages_of(client, resource, **options):
    return [page async for page in list_pages(client, resource, **options)]


def names(pages):
    return [name_of(item) for page in pages for item in page.items]


@asynchronous
async def test_writes_work_and_each_refusal_has_its_type(api_server):
    async with connect(api_server.kubeconfig()) as client:
        node = json.loads(await client.create(NODES, m.node("a")))
        version = {"resourceVersion": node["metadata"]["resourceVersion"]}
        await client.patch(NODES, "a", {"metadata": version, "spec": {"taints": [m.taint("gpu")]}})
        with pytest.raises(ConflictError):
            await client.patch(NODES, "a", {"metadata": version, "spec": {"taints": []}})
        with pytest.raises(ApiError) as raised:
            await client.patch(NODES, "a", {"spec": {"taints": [m.taint("gpu", effect="Never")]}})
        assert (raised.value.status, raised.value.reason) == (422, "Invalid")
        assert raised.value.causes[0].field.endswith("taints[0].effect")

        fresh = json.loads(await client.get(NODES, "a"))
        assert fresh["spec"] == {"taints": [m.taint("gpu")]}
        with pytest.raises(ValueError, match="all nodes"):
            await client.patch(NODES, "", {})
        api_server.client.delete("Node", "a")
        with pytest.raises(NotFoundError, match='nodes "a" not found'):
            await client.get(NODES, "a")


@asynchronous
async def test_a_write_that_waited_for_its_turn_is_dropped_if_the_right_to_write_has_gone(api_server):
    async with connect(api_server.kubeconfig(), qps=4, burst=1) as client:
        leading = True
        client.may_write = lambda: leading
        first, second = (
            asyncio.create_task(client.create(CONFIG_MAPS, config_map(name), "default")) for name in ("first", "second")
        )
        await asyncio.sleep(0)
        leading = False
        await first
        with pytest.raises(NotLeaderError):
            await second
        assert names(await pages_of(client, CONFIG_MAPS, namespace="default")) == ["first"]


@pytest.mark.parametrize(("qps", "sent"), [(0.001, 3), (0, 5), (1000, 5)])
@asynchronous
async def test_the_rate_limit_lets_the_first_burst_through_and_holds_the_rest(api_server, qps, sent):
    async with connect(api_server.kubeconfig(), qps=qps, burst=3) as client:
        tasks = [asyncio.create_task(client.create(CONFIG_MAPS, config_map(f"c{n}"), "default")) for n in range(5)]
        await asyncio.gather(*tasks[:sent])
        made = api_server.client.list("ConfigMap", "default")
        assert [each["metadata"]["name"] for each in made] == [f"c{n}" for n in range(sent)]
        assert all(task.cancel() for task in tasks[sent:])


@asynchronous
async def test_discovery_says_what_is_served(api_server):
    async with connect(api_server.kubeconfig()) as client:
        assert (await served_versions(client))["apps"] == ["v1"]
        assert {NODES, PODS} <= set(await served_resources(client, "", "v1"))
        assert await served_resources(client, "karpenter.sh", "v1") == []


@asynchronous
async def test_a_list_comes_in_pages_of_one_snapshot_and_takes_selectors(api_server):
    api_server.client.create_all(m.pod(f"p{n}", labels={"odd": str(n % 2)}, node=f"n{n}") for n in range(5))
    api_server.client.create(m.pod("system", "kube-system"))
    async with connect(api_server.kubeconfig(), qps=0) as client:
        pages = await pages_of(client, PODS, namespace="default", page_size=2)
        assert names(pages) == ["p0", "p1", "p2", "p3", "p4"]
        assert [(page.remaining, page.consistent) for page in pages] == [(3, True), (1, True), (0, True)]
        assert len({page.resource_version for page in pages}) == 1
        assert len(names(await pages_of(client, PODS))) == 6
        assert names(await pages_of(client, PODS, labels="odd in (1)", page_size=1)) == ["p1", "p3"]
        [page] = await pages_of(client, PODS, fields="spec.nodeName=n2", metadata_only=True)
        assert names([page]) == ["p2"]
        assert "spec" not in json.loads(bytes(page.items[0]))


@asynchronous
async def test_the_server_works_on_the_next_page_while_the_caller_holds_the_event_loop(api_server):
    def lists_served():
        lines = api_server.client.request("GET", "/metrics").splitlines()
        marks = ("apiserver_request_total{", 'resource="pods"', 'scope="namespace"', 'verb="LIST"')
        return sum(int(line.split()[-1]) for line in lines if all(mark in line for mark in marks))

    api_server.client.create_all([m.pod("a"), m.pod("b")])
    before = lists_served()
    async with connect(api_server.kubeconfig()) as client:
        async for _ in list_pages(client, PODS, namespace="default", page_size=1):
            wait_until(lambda: lists_served() >= before + 2)


@asynchronous
async def test_a_hidden_kind_differs_from_one_that_is_not_served(api_server):
    token = api_server.service_account_token("reader", rules=[m.rule("nodes")])
    async with connect(api_server.kubeconfig(token)) as client:
        assert names(await pages_of(client, NODES)) == []
        with pytest.raises(ForbiddenError, match='cannot list resource "pods"'):
            await pages_of(client, PODS)
    async with connect(api_server.kubeconfig()) as client:
        with pytest.raises(NotServedError, match=r"does not serve nodepools in karpenter\.sh/v1"):
            await pages_of(client, Resource("karpenter.sh", "v1", "nodepools", "NodePool", False))
