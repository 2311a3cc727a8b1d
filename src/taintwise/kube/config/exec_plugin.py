"""Runs a kubeconfig's credential plugin, which returns a token or a client certificate."""

import asyncio
import contextlib
import os
import re
import sys
from asyncio.subprocess import DEVNULL, PIPE
from datetime import datetime
from typing import Any

import msgspec

from taintwise.formats.text import decode_leniently
from taintwise.formats.yaml_reader import read_yaml
from taintwise.kube.errors import one_line
from taintwise.model.errors import ClusterError, InputError

PLUGIN_TIMEOUT = 120.0
_LOOKS_SECRET = re.compile(r"[\w+=.~-]{32,}")


class _Variable(msgspec.Struct):
    """An environment variable that the kubeconfig sets for the plugin."""

    name: str
    value: str | None = None


class Plugin(msgspec.Struct, rename="camel"):
    """The `exec` section of a kubeconfig's user."""

    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: str | None = None


class IssuedCredential(msgspec.Struct, rename="camel"):
    """The `status` of the ExecCredential that a plugin prints."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: IssuedCredential


async def run_plugin(plugin: Plugin, cluster: dict[str, Any] | None) -> IssuedCredential:
    """Run the plugin, and return the credential that it prints. Raises `ClusterError` if it fails.

    At a terminal, the plugin may ask the user to log in, so it gets standard input and has no timeout. `cluster`
    describes the cluster, for a plugin that sets `provideClusterInfo`.
    """
    name = f"the credential plugin {plugin.command}"
    is_interactive = plugin.interactive_mode != "Never" and bool(sys.stdin and sys.stdin.isatty())
    spec: dict[str, Any] = {"interactive": is_interactive}
    if cluster:
        spec["cluster"] = cluster
    request = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    settings = {variable.name: variable.value or "" for variable in plugin.env or []}
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args or [],
            env={**os.environ, **settings, "KUBERNETES_EXEC_INFO": request.decode()},
            stdin=None if is_interactive else DEVNULL,
            stdout=PIPE,
            stderr=None if is_interactive else PIPE,
        )
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "an argument or a variable is not valid"
        raise ClusterError(one_line(f"cannot run {name}: {cause}. {plugin.install_hint or ''}")) from None
    try:
        output, error_output = await asyncio.wait_for(process.communicate(), None if is_interactive else PLUGIN_TIMEOUT)
    except TimeoutError:
        raise ClusterError(
            f"{name} did not finish in {PLUGIN_TIMEOUT:g} seconds. If the plugin needs a login, "
            "run a kubectl command first"
        ) from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
    if process.returncode:
        complaint = _redact(decode_leniently(error_output or b""), plugin)
        raise ClusterError(f"{name} failed with status {process.returncode}: {complaint}".rstrip(": "))
    issued = _credential_in(output)
    if not (issued.token or issued.client_certificate_data):
        raise ClusterError(f"{name} printed no credential")
    return issued


def _credential_in(output: bytes) -> IssuedCredential:
    """Parse a plugin's output, which may be JSON or YAML, as for kubectl. Invalid output gives no credential."""
    try:
        document, _ = next(read_yaml(decode_leniently(output), ""), (None, 1))
        return msgspec.convert(document, _ExecCredential).status
    except (InputError, msgspec.ValidationError):
        return IssuedCredential()


def _redact(error_output: str, plugin: Plugin) -> str:
    """Return the first 300 characters of the plugin's error output, with likely secrets removed.

    The output is worth showing, because it tells the user what to do. But it may repeat the plugin's arguments or
    environment, so those values are hidden. Values under 8 characters stay: they are mostly words such as `token`.
    """
    arguments = [argument.rpartition("=")[2] for argument in plugin.args or []]
    variables = [variable.value or "" for variable in plugin.env or []]
    for given in variables + arguments:
        if len(given) >= 8:
            error_output = error_output.replace(given, "...")
    return _LOOKS_SECRET.sub("...", one_line(error_output))[:300]
