"""Read the user data of EC2 instances: the startup scripts that may set the kubelet's taints and labels."""

import base64
import re
import tomllib
import zlib

from taintwise.decode.pools.builder import PoolBuilder
from taintwise.decode.pools.fields import Field
from taintwise.decode.pools.terraform.references import BlockIndex
from taintwise.formats.documents import dig

_MAX_SCRIPT_BYTES = 2**20
# Attributes that a script needs to join a cluster. They are not known before apply, and hold no flags.
_CONNECTION = re.compile(r"(?:endpoint|certificate_authority(?:_data)?|[._](?:name|id|arn|cidr|ip|version))$")


def read_script(builder: PoolBuilder, field: Field, is_used: bool = True, is_encoded: bool = False) -> str:
    """Read taints and labels from a script into the builder, and return the known text of the script.

    `is_used` is false if the nodes may never get the script. `is_encoded` is true if the field holds base64.
    """
    is_known = not field.unknown_cause
    if not is_known and (completed := _with_any_max_pods(field)):
        script, is_known = completed, True
    elif not is_known:
        script = _read_partly_known_script(builder, field)
    elif is_encoded:
        script = _decode_user_data(field.value)
    else:
        script = field.value if isinstance(field.value, str) else ""
    if is_used and is_known and _read_bottlerocket(builder, script, field):
        return script
    builder.read_startup_script(script, field, is_used)
    return script


def _with_any_max_pods(field: Field) -> str:
    """Return the script with a number for Bottlerocket's `max-pods`, or "" if any other part is unknown.

    A command often calculates that number, which has no effect on taints and labels.
    """
    outline = field.source.outline(field.path) if field.source else None
    if not outline:
        return ""
    script = outline.text
    for marker in outline.holes:
        script = re.sub(rf'(?m)^[ \t]*"?max-pods"?[ \t]*=[ \t]*{re.escape(marker)}[ \t\r]*$', "max-pods = 1", script)
        if marker in script:
            return ""
    return script


def _read_partly_known_script(builder: PoolBuilder, field: Field) -> str:
    """Return the script with `$UNKNOWN` for each unknown value. Mark the pool unknown if a value may hold flags."""
    outline = field.source.outline(field.path) if field.source else None
    if not outline:
        builder.mark_all_unknown(field.unknown_cause)
        return ""
    script = outline.text
    for marker, hole in outline.holes.items():
        script = script.replace(marker, "$UNKNOWN")
        if not _CONNECTION.search(hole.referent):
            builder.mark_all_unknown(hole.cause)
    return script


def _read_bottlerocket(builder: PoolBuilder, script: str, field: Field) -> bool:
    """Read taints and labels from Bottlerocket's TOML settings into the builder, and return True.

    Return False, and change nothing, if the script is not valid Bottlerocket settings.
    """
    try:
        settings = dig(tomllib.loads(script), "settings", "kubernetes")
    except (ValueError, RecursionError):
        return False
    taints, labels = (dig(settings, name) or {} for name in ("node-taints", "node-labels"))
    if not all(isinstance(table, dict) for table in (settings, taints, labels)):
        return False
    if not all(isinstance(value, str) for value in labels.values()):
        return False
    taint_texts = []
    for key, written in taints.items():
        # A key has one "value:Effect" string, or a list of such strings.
        entries = written if isinstance(written, list) else [written]
        for entry in entries:
            if not isinstance(entry, str):
                return False
            taint_texts.append(f"{key}={entry}")
    builder.taints.read_flag(field, taint_texts)
    builder.set_label_pairs(f"{key}={value}" for key, value in labels.items())
    return True


def read_launch_template(builder: PoolBuilder, reference: Field, templates: BlockIndex) -> list[str]:
    """Read the user data of each launch template that `reference` may refer to, and return the scripts."""
    candidates = templates.referenced_by(reference) if reference else []
    if not candidates:
        builder.mark_all_unknown(
            reference.unknown_cause or "the pool's launch template is not in the input; add the nodes with --cluster"
        )
    return [
        read_script(builder, template["user_data"], is_used=len(candidates) == 1, is_encoded=True)
        for template in candidates
    ]


def _decode_user_data(user_data: object) -> str:
    """Decode base64 user data, which may also be gzipped. Return "" if the data is invalid."""
    try:
        script = base64.b64decode(str(user_data or ""), validate=True)
        if script.startswith(b"\x1f\x8b"):
            script = zlib.decompressobj(wbits=31).decompress(script, _MAX_SCRIPT_BYTES)
    except (ValueError, zlib.error):
        return ""
    return script.decode(errors="replace")
