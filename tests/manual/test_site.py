"""The site builder, on a manual of two pages. `make docs` builds the real manual."""

import re

import pytest

from manual.site_builder import ManualError, build

INDEX = "# Manual\n\n## Start\n\n- [Guide](start/guide.md)\n\n## Project\n\n- [Security](../SECURITY.md)\n"


def repository(root, guide):
    files = {
        "docs/index.md": INDEX,
        "docs/start/guide.md": f"# Guide\n\n## Node - pool\n\n{guide}\n",
        "SECURITY.md": "# Security\n\n## Secrets\n\nSee [the guide](docs/start/guide.md#node---pool).\n",
        "examples/web.yaml": "kind: Deployment\n",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_links_that_leave_docs_work_and_nothing_is_loaded_from_another_host(tmp_path):
    site = build(repository(tmp_path, "[a](../../SECURITY.md#secrets) [b](../../examples) `[c](code.md)`"))
    guide = (site / "start/guide/index.html").read_text()
    assert 'href="../../project/security/#secrets"' in guide
    assert 'href="../../repository/examples/"' in guide
    assert "Deployment" in (site / "repository/examples/web.yaml/index.html").read_text()
    assert re.findall(r'<(?:script|link|img)[^>]*"(?:https?:)?//[^>]*>', guide) == []


@pytest.mark.parametrize("link", ["gone.md", "../../examples/gone.yaml", "#gone", "../../SECURITY.md#gone"])
def test_a_broken_link_fails_the_build(link, tmp_path):
    with pytest.raises(ManualError):
        build(repository(tmp_path, f"[a]({link})"))


def test_a_page_that_is_not_in_the_table_of_contents_fails_the_build(tmp_path):
    repository(tmp_path, "")
    (tmp_path / "docs/start/lost.md").write_text("# Lost\n")
    with pytest.raises(ManualError, match=r"docs/start/lost\.md"):
        build(tmp_path)
