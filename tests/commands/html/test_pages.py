"""The HTML reports, in a real browser."""

import json
from datetime import UTC, datetime

import pytest

from controlplane import manifests as m
from support.cli import ROOT, taintwise
from taintwise.commands.html.reports import matrix_html
from taintwise.commands.matrix.table import Matrix
from taintwise.model.cluster import Cluster, Inventory

NODES = [m.node("a"), m.node("b"), m.node("gpu", taints=[m.taint("gpu", "true")])]
WORKLOADS = [
    m.deployment("web"),
    m.deployment("everywhere", tolerations=[m.toleration()]),
    m.deployment("lost", nodeSelector={"x": "y"}),
]


@pytest.fixture
def show(browser, tmp_path):
    """Runs a command on these manifests, and opens its report."""

    def run(*arguments, manifests=(*NODES, *WORKLOADS), scheme="light"):
        file = tmp_path / f"{scheme}.html"
        source = ["-f", "-"] * bool(manifests)
        taintwise(*arguments, *source, "-o", "html", "--output-file", file, stdin=json.dumps(manifests), cwd=ROOT)
        browser.open(file, scheme)

    yield run
    assert browser.problems() == []


@pytest.mark.parametrize("command", ["check", "matrix"])
def test_a_cell_says_its_answer_in_words_and_gives_its_reason_on_a_click(show, browser, command):
    show(command)
    assert browser.texts("#grid tbody tr:last-child > *") == ["Deployment/default/web", "✗ no: gpu=true", "✓ yes"]
    browser.click("#grid tbody tr:last-child td")
    assert browser.texts("#reason") == ["Deployment/default/web on gpu=true: Does not tolerate gpu=true:NoSchedule."]


def test_the_keyboard_reaches_every_cell(show, browser):
    show("check")
    browser.press("Tab")
    assert browser.value("document.activeElement.id") == "findings-filter"
    browser.press("Tab", "Tab", "Tab", "Tab")
    assert browser.texts("#reason strong") == ["Deployment/default/everywhere on gpu=true: "]
    browser.press("ArrowDown", "ArrowDown", "ArrowDown", "End")
    assert browser.texts("#reason strong") == ["Deployment/default/web on untainted: "]


def test_the_findings_come_first_and_the_heading_has_the_cluster_and_the_date(show, browser):
    before = datetime.now(UTC).replace(second=0, microsecond=0)
    show("check")
    assert browser.texts("h2")[:2] == ["Findings", "Where each workload can run"]
    assert browser.texts("#about")[0].startswith("Cluster read from standard input. Created on ")
    created = datetime.strptime(browser.texts("#about time")[0], "%Y-%m-%d %H:%M UTC").replace(tzinfo=UTC)
    assert before <= created <= datetime.now(UTC)


def test_a_clusters_name_stays_text(browser, tmp_path):
    context = "</title><img src=x>"
    cluster = Inventory(clusters=(Cluster(),), context=context).title()
    (tmp_path / "page.html").write_text(matrix_html(Matrix((), (), cluster_title=cluster)))
    browser.open(tmp_path / "page.html")
    assert browser.texts("#about")[0].startswith(f"Cluster {context}. ")
    assert browser.texts("img") == []


def test_findings_are_filtered_by_words_and_by_severity(show, browser):
    show("check")
    assert len(browser.texts("#findings article")) == 4
    browser.click("#findings-filter")
    browser.type("EVERY cordon")
    assert browser.texts("#findings h3") == ["! warningignores-cordon: Deployment/default/everywhere"]
    browser.press("Tab", "ArrowDown")
    assert browser.texts("#findings-count") == ["None"]


def test_each_cluster_has_its_own_pools(show, browser):
    show("check", "examples", manifests=())
    before = browser.texts("#grid thead th")
    assert browser.texts("#about")[0].startswith("Clusters ")
    browser.click("#grid-filter")
    browser.press("Tab", "Tab", "End")
    assert browser.texts("#grid tbody th") == ["Deployment/edge/gateway"]
    assert browser.texts("#grid thead th") != before


def test_30_pools_fit_the_window_with_their_taints_in_the_headings(show, browser):
    names = [f"notebooks-n2-highmem-{size}" for size in range(30)]
    nodes = [m.node(name, labels={"karpenter.sh/nodepool": name}, taints=[m.taint("team", name)]) for name in names]
    show("matrix", manifests=[*nodes, *WORKLOADS])
    assert browser.value("(e => e.scrollWidth <= e.clientWidth)(document.querySelector('.scroller'))")
    assert browser.value("[...document.querySelectorAll('thead div')].every(e => e.scrollHeight <= e.clientHeight)")
    assert browser.texts("thead th:last-child p") == ["team=notebooks-n2-highmem-9:NoSchedule"]
    browser.click("#grid tbody tr:last-child td:last-child")
    assert "(team=notebooks-n2-highmem-9:NoSchedule)" in browser.texts("#reason")[0]


def test_a_simulation_is_a_timeline_with_the_harm_first(show, browser):
    show("simulate", "fail", "a")
    assert browser.texts("#timeline time")[0] == "0s"
    assert browser.texts("#impacts .badge") == ["✗ stuck", "✓ moves"]
    endless, finite = browser.value("[...document.querySelectorAll('.bar')].map(bar => bar.offsetWidth)")
    assert endless > finite > 10


def test_each_node_is_ranked(show, browser):
    show("simulate", "drain", "--each")
    assert sorted(browser.texts("#ranking td:first-child")) == ["a", "b", "gpu"]


@pytest.mark.conformance
def test_5000_workloads_are_paged_and_searchable(show, browser):
    show("check", manifests=[*NODES, *(m.deployment(f"w{at:04}", tolerations=[m.toleration()]) for at in range(5000))])
    assert browser.texts("#findings-count, #grid-count") == ["1\u2013100 of 15000", "1\u2013100 of 5000"]
    assert browser.value("document.querySelectorAll('*').length") < 2000
    browser.click("#grid-filter")
    browser.press("Tab", "Tab", "Tab", "Enter")
    assert browser.texts("#grid tbody th")[0] == "Deployment/default/w0100"
    browser.click("#grid-filter")
    browser.type("w4999")
    assert browser.texts("#grid tbody th") == ["Deployment/default/w4999"]


def test_markup_in_a_name_stays_text(show, browser):
    name = "</script><img src=x onerror=alert(1)><!--"
    show("check", manifests=[*NODES, m.deployment(name, tolerations=[m.toleration()], priorityClassName="p")])
    assert browser.texts("#grid tbody th") == [f"Deployment/default/{name}"]
    assert name in browser.texts("#assumptions-title + ul li")[0]
    assert browser.texts("img") == []


def luminance(colour):
    channels = [int(part) / 255 for part in colour.removeprefix("rgb(").removesuffix(")").split(",")]
    linear = [each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_enough_contrast(show, browser, scheme):
    show("check", scheme=scheme)
    styles = "[...document.querySelectorAll('body, td, .badge')].map(each => getComputedStyle(each))"
    pairs = [sorted(map(luminance, pair)) for pair in browser.value(f"{styles}.map(s => [s.color, s.backgroundColor])")]
    assert all((light + 0.05) / (dark + 0.05) >= 4.5 for dark, light in pairs)
    assert (luminance(browser.value("getComputedStyle(document.body).backgroundColor")) > 0.5) == (scheme == "light")
