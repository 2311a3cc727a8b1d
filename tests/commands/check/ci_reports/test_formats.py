"""The reports that CI systems read."""

import json
import re
from xml.etree import ElementTree

import attrs
import pytest
import sarif_om
from markdown_it import MarkdownIt

from controlplane import manifests as m
from support.cli import taintwise

HOSTILE = "x\x1b[31m\n::error::y, <script>&\x00</script> `|[a](b) @team 100%\u202e"
# sarif_om's classes are generated from the 2.1.0 schema.
SARIF_CLASSES = {
    "runs": sarif_om.Run,
    "tool": sarif_om.Tool,
    "driver": sarif_om.ToolComponent,
    "rules": sarif_om.ReportingDescriptor,
    "invocations": sarif_om.Invocation,
    "toolExecutionNotifications": sarif_om.Notification,
    "results": sarif_om.Result,
    "message": sarif_om.Message,
    "locations": sarif_om.Location,
    "logicalLocations": sarif_om.LogicalLocation,
    "physicalLocation": sarif_om.PhysicalLocation,
    "artifactLocation": sarif_om.ArtifactLocation,
    "region": sarif_om.Region,
} | dict.fromkeys(("shortDescription", "fullDescription", "help"), sarif_om.MultiformatMessageString)


def as_sarif(value, kind):
    """Raises if a property is not in the schema, or a required one is missing."""
    if isinstance(value, list):
        return [as_sarif(each, kind) for each in value]
    names = {field.metadata["schema_property_name"]: field.name for field in attrs.fields(kind)}
    return kind(
        **{
            names[key]: as_sarif(each, SARIF_CLASSES[key]) if key in SARIF_CLASSES else each
            for key, each in value.items()
        }
    )


def sarif_results(folder, path="apps"):
    (run,) = as_sarif(taintwise("check", path, "-o", "sarif", cwd=folder).json, sarif_om.SarifLog).runs
    assert all(run.tool.driver.rules[each.rule_index].id == each.rule_id for each in run.results)
    return run.results


def test_sarif_has_true_lines_and_fingerprints_that_survive_a_move(gateway_example):
    before = sarif_results(gateway_example)
    file = gateway_example / "apps" / "gateway.yaml"
    file.write_text("# one\n# two\n" + file.read_text())
    after = sarif_results(gateway_example, gateway_example / "apps")
    for results, line in ((before, 17), (after, 19)):
        places = [each.locations[0].physical_location for each in results]
        assert {(each.artifact_location.uri, each.region.start_line) for each in places} == {
            ("apps/gateway.yaml", line)
        }
    assert file.read_text().splitlines()[18].strip() == "- operator: Exists"
    assert [each.partial_fingerprints for each in before] == [each.partial_fingerprints for each in after]
    assert len({each.partial_fingerprints["taintwise/v1"] for each in after}) == 3


def test_sarif_quotes_a_path_as_a_uri(gateway_example):
    (gateway_example / "apps").rename(gateway_example / "café apps")
    place = sarif_results(gateway_example, "café apps")[0].locations[0].physical_location
    assert place.artifact_location.uri == "caf%C3%A9%20apps/gateway.yaml"


@pytest.mark.parametrize(("fail_on", "failures", "skipped"), [("error", 3, 0), ("never", 0, 3)])
def test_junit_fails_only_what_fails_the_command(gateway_example, fail_on, failures, skipped):
    done = taintwise(
        "check", "apps", "-o", "junit", "--fail-on", fail_on, "--output-file", "out.xml", cwd=gateway_example
    )
    suite = ElementTree.parse(gateway_example / "out.xml").find("testsuite")
    assert (done.code, done.out) == (int(failures > 0), "")
    assert (int(suite.get("failures")), int(suite.get("skipped"))) == (failures, skipped)
    assert (len(suite.findall("testcase/failure")), len(suite.findall("testcase/skipped"))) == (failures, skipped)


def test_github_annotates_the_line(gateway_example):
    first = taintwise("check", "apps", "-o", "github", cwd=gateway_example).out.splitlines()[0]
    assert first.startswith(
        "::error file=apps/gateway.yaml,line=17,title=ignores-cordon%3A Deployment/edge/gateway::The pod can be"
    )


@pytest.fixture
def hostile(tmp_path):
    file = tmp_path / "a b;$(id),.json"
    file.write_text(json.dumps(m.deployment(HOSTILE, tolerations=[m.toleration(effect="NoExecute")])))
    return lambda output: taintwise("check", file.name, "-o", output, cwd=tmp_path).out


@pytest.mark.parametrize("output", ["text", "json", "sarif", "junit", "github", "markdown", "html"])
def test_no_report_passes_a_control_character_on(hostile, output):
    assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", hostile(output))


def test_the_printed_fix_command_holds_no_file_name(hostile):
    (hint,) = {line for line in hostile("text").splitlines() if "taintwise fix" in line and "tolerationSeconds" in line}
    assert hint.endswith("`taintwise fix --write` on the same input can usually make this change.")


def test_a_name_cannot_start_a_workflow_command(hostile):
    commands = [line for line in hostile("github").splitlines() if line.startswith("::")]
    assert [line.split()[0] for line in commands] == ["::warning", "::notice"]
    properties = commands[0].split("::")[1].removeprefix("warning ").split(",")
    assert [each.partition("=")[0] for each in properties] == ["file", "line", "title"]


def test_a_name_stays_text_in_xml(hostile):
    assert "<script>&" in ElementTree.fromstring(hostile("junit")).find("testsuite/testcase").get("classname")


def test_a_name_stays_text_in_markdown(hostile):
    page = MarkdownIt("commonmark").enable("table").render(hostile("markdown"))
    assert page.count("<td>") == 4
    assert "&lt;script&gt;" in page
    assert not re.search("<script|<a |@team", page)
