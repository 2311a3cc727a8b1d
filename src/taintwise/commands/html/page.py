"""Put a report's data into an HTML page. The script draws one screenful at a time, so a large cluster stays usable."""

import base64
import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from taintwise.commands.common.caveats import HasCaveats, group_by_cause, group_note, unread_note
from taintwise.formats.safe_text import map_strings, safe_to_show

_ASSETS = Path(__file__).parent / "assets"


def html_page(title: str, cluster: str, summary: str, sections: Mapping[str, object], result: HasCaveats) -> str:
    """Return a whole page. The keys of `sections` are any of findings, grid, timeline, impacts and ranking.

    `cluster` says which cluster the report is about, such as "Cluster prod".

    The page also lists the assumptions of `result`, and the parts of the input that could not be read.
    """
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # slow to import, and only this needs it

    script = (_ASSETS / "report.js").read_text(encoding="utf-8")
    style = (_ASSETS / "report.css").read_text(encoding="utf-8")
    environment = Environment(loader=FileSystemLoader(_ASSETS), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    unread = []
    for entries in group_by_cause(result.unread):
        unread.append((group_note(entries), [unread_note(entry) for entry in entries]))
    return environment.get_template("page.html").render(
        title=safe_to_show(title),
        cluster=safe_to_show(cluster),
        created=datetime.now(UTC).replace(second=0, microsecond=0),
        summary=safe_to_show(summary),
        sections=map_strings(sections, safe_to_show),
        unread=map_strings(unread, safe_to_show),
        assumptions=[safe_to_show(assumption.message) for assumption in result.assumptions],
        script=script,
        style=style,
        # With this Content-Security-Policy, the browser uses only this script and style sheet, and fetches nothing.
        security=f"default-src 'none'; script-src '{_digest(script)}'; style-src '{_digest(style)}'",
    )


def _digest(text: str) -> str:
    """Return the hash by which a Content-Security-Policy allows an inline script or style sheet."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
