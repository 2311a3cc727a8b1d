import asyncio
import base64
import contextlib
import json

import pytest

from controlplane import free_port
from controlplane import manifests as m
from kube.support import V1, asynchronous, connect, plugin, shell_plugin, user_of, whoami
from taintwise.kube.client import Client
from taintwise.kube.config.kubeconfig import load_client_config
from taintwise.kube.errors import ApiError
from taintwise.model.errors import ClusterError, TaintwiseError


@asynchronous
async def test_a_client_certificate_works_from_files_inline_and_from_a_plugin(api_server, tmp_path):
    certificate, key = api_server.ca.issue("ada")
    inline = [base64.b64encode(file.read_bytes()).decode() for file in (certificate, key)]
    users = [
        {"client-certificate": certificate.name, "client-key": key.name},
        {"client-certificate-data": inline[0], "client-key-data": inline[1]},
        plugin(tmp_path / "log", {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}),
    ]
    assert [await user_of(api_server.kubeconfig(user=user)) for user in users] == ["ada"] * 3


@asynchronous
async def test_impersonation_in_the_kubeconfig_is_honoured(api_server):
    assert await user_of(api_server.kubeconfig(user={"token": api_server.token, "as": "reader"})) == "reader"


@asynchronous
async def test_a_plugin_runs_again_on_expiry_and_once_for_many_refusals(api_server, tmp_path):
    log = tmp_path / "log"
    expired = {"token": api_server.token, "expirationTimestamp": "2020-01-01T00:00:00Z"}
    good = {"token": api_server.service_account_token("robot"), "expirationTimestamp": "2999-01-01T00:00:00Z"}
    user = plugin(log, expired, {"token": "revoked"}, good, provideClusterInfo=True)
    async with connect(api_server.kubeconfig(user=user)) as client:
        assert await whoami(client) == "admin"
        assert await asyncio.gather(*(whoami(client) for _ in range(5))) == ["robot"] * 5
    runs = [json.loads(line) for line in log.read_text().splitlines()]
    assert [(run["apiVersion"], run["spec"]["cluster"]["server"]) for run in runs] == [(V1, api_server.url)] * 3


@asynchronous
async def test_the_event_loop_turns_while_a_plugin_runs(api_server, tmp_path):
    started, reply = tmp_path / "started", tmp_path / "reply"
    script = f"touch {started}; until [ -s {reply} ]; do sleep 0.05; done; cat {reply}"
    asking = asyncio.create_task(user_of(api_server.kubeconfig(user=shell_plugin(script))))
    while not started.exists():
        await asyncio.sleep(0.01)
    reply.write_text(json.dumps({"status": {"token": api_server.token}}))
    assert await asking == "admin"


@asynchronous
async def test_in_a_pod_the_service_account_is_used_and_its_token_may_rotate(api_server, tmp_path, monkeypatch):
    (tmp_path / "ca.crt").write_bytes(api_server.ca.file.read_bytes())
    (tmp_path / "namespace").write_text("infra")
    (tmp_path / "token").write_text("lapsed")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api_server.port))
    async with Client(load_client_config(service_account=tmp_path)) as client:
        assert client.target.namespace == "infra"
        with pytest.raises(ApiError, match="401"):
            await whoami(client)
        (tmp_path / "token").write_text(api_server.service_account_token("robot", rules=[m.rule("nodes")]) + "\n")
        assert await whoami(client) == "robot"
    assert await user_of(api_server.kubeconfig(user={"tokenFile": str(tmp_path / "token")})) == "robot"


@asynchronous
async def test_tls_server_name_is_the_name_that_is_verified(api_server):
    assert await user_of(api_server.kubeconfig(cluster={"tls-server-name": "kubernetes"})) == "admin"
    with pytest.raises(ClusterError, match=r"certificate is not trusted \(Hostname mismatch"):
        await user_of(api_server.kubeconfig(cluster={"tls-server-name": "another"}))


@asynchronous
async def test_proxy_url_tunnels_with_its_password_and_never_shows_it(api_server):
    async def pump(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)

    async def tunnel(reader, writer):
        if base64.b64encode(b"me:right") not in await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", api_server.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    port = free_port()
    with contextlib.closing(await asyncio.start_server(tunnel, "127.0.0.1", port)):
        right, wrong = ({"proxy-url": f"http://me:{word}@127.0.0.1:{port}"} for word in ("right", "hunter2"))
        assert await user_of(api_server.kubeconfig(cluster=right)) == "admin"
        with pytest.raises(ClusterError, match=r"through the proxy: the proxy answered 407$") as raised:
            await user_of(api_server.kubeconfig(cluster=wrong))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"token": "hunter2"}, "401 Unauthorized: the credentials were not accepted"),
        ({"token": "hunter2\nx"}, "the token is not valid, because it has control characters"),
        ({"user": {"tokenFile": "absent"}}, "cannot read the token file"),
        ({"user": shell_plugin('printf "log in\\nagain: $SECRET" >&2; exit 7')}, "status 7: log in again"),
        ({"user": shell_plugin("echo $SECRET")}, "printed no credential"),
        ({"user": {"exec": {"apiVersion": V1, "command": "absent", "installHint": "Get\nit"}}}, "directory. Get it"),
        ({"cluster": {"certificate-authority-data": ""}}, "certificate is not trusted"),
        ({"cluster": {"server": f"https://me:hunter2@127.0.0.1:{free_port()}"}}, "connection refused"),
    ],
    ids=["token", "broken token", "token file", "plugin fails", "plugin babbles", "no plugin", "authority", "down"],
)
@asynchronous
async def test_a_failure_gets_one_line_without_secrets(api_server, options, message):
    with pytest.raises(TaintwiseError) as raised:
        await user_of(api_server.kubeconfig(**options))
    assert message in str(raised.value)
    assert "hunter2" not in str(raised.value)
    assert "\n" not in str(raised.value)
