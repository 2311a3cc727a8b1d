"""Each kubeconfig goes to the real kubectl and to us, and the real API server says whom it took each for."""

import asyncio
import base64
import json
import os
import pty
import subprocess
import time

import pytest
import yaml

from controlplane import free_port, tool, wait_until
from controlplane import manifests as m
from controlplane.process import Process
from kube.proxy import proxy_to
from kube.support import V1, plugin, shell_plugin, user_of
from support.cli import TAINTWISE
from taintwise.model.errors import ClusterError

WHOAMI = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


@pytest.fixture(autouse=True)
def _no_ambient_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def kubectl(kubeconfig):
    chosen = [f"--kubeconfig={kubeconfig}"] if kubeconfig else []
    command = [tool("kubectl"), *chosen, "create", "--raw", WHOAMI, "-f", "-"]
    done = subprocess.run(command, input="{}", capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["status"]["userInfo"]["username"].rpartition(":")[2]


def both(kubeconfig):
    theirs = kubectl(kubeconfig)
    assert asyncio.run(user_of(kubeconfig)) == theirs
    return theirs


def certificate_of(plane, name):
    certificate, key = plane.ca.issue(name)
    return {"client-certificate": certificate.name, "client-key": key.name}


def token_file(plane, text):
    (plane.folder / "token").write_text(text)
    return {"tokenFile": "token"}


def prints(plane, form, **extra):
    reply = {"apiVersion": V1, "kind": "ExecCredential", "status": {"token": plane.token}}
    return shell_plugin("", command="printf", args=["%s", form(reply)], **extra)


def oidc(token):
    config = {"client-id": "a", "idp-issuer-url": "https://127.0.0.1", "id-token": token}
    return {"auth-provider": {"name": "oidc", "config": config}}


FAILS = shell_plugin("exit 1")
USERS = {
    "a certificate, so no plugin": ("ada", lambda plane: certificate_of(plane, "ada") | FAILS),
    "a token, so no plugin": ("admin", lambda plane: {"token": plane.token} | FAILS),
    "a token file before a token": ("admin", lambda plane: {"token": "old"} | token_file(plane, f"{plane.token}\n")),
    "a token when its file is gone": ("admin", lambda plane: {"token": plane.token, "tokenFile": "absent"}),
    "a token when its file is empty": ("admin", lambda plane: {"token": plane.token} | token_file(plane, "")),
    "a key with no certificate": ("admin", lambda plane: {"token": plane.token, "client-key-data": "YQ=="}),
    "nulls": ("admin", lambda plane: {"token": plane.token, "exec": None, "as": None, "auth-provider": None}),
    "a plugin that prints YAML": ("admin", lambda plane: prints(plane, yaml.safe_dump)),
    "a plugin that indents with tabs": ("admin", lambda plane: prints(plane, lambda x: json.dumps(x, indent="\t"))),
    "a variable with no value": ("admin", lambda plane: prints(plane, json.dumps, env=[{"name": "A"}])),
    "an oidc id-token": ("bea", lambda plane: oidc(plane.service_account_token("bea"))),
    "a token before oidc": ("admin", lambda plane: {"token": plane.token} | oidc(plane.service_account_token("bea"))),
    "impersonation": ("cy", lambda plane: {"token": plane.token, "as": "cy", "as-user-extra": {"a/b": ["c"]}}),
}


@pytest.mark.parametrize("case", USERS)
def test_of_a_users_credentials_the_same_one_counts(api_server, case):
    name, user = USERS[case]
    assert both(api_server.kubeconfig(user=user(api_server))) == name


def test_an_expired_id_token_is_named(api_server):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) - 60}).encode()).decode().rstrip("=")
    with pytest.raises(ClusterError, match=r"id-token has expired\. Run any kubectl command to refresh"):
        asyncio.run(user_of(api_server.kubeconfig(user=oidc(f"e30.{claims}.a"))))


SAVED = {
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "a BOM": lambda text: text.encode("utf-8-sig"),
    "JSON with tabs": lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
    "a second document": lambda text: f"---\n{text}---\ncurrent-context: other\n".encode(),
    "a namespace like a date": lambda text: text.replace(
        "- context:", "- context:\n    namespace: 2024-01-01"
    ).encode(),
    "names like a time": lambda text: text.replace(": test", ": 1:20").encode(),
    "names of one sign": lambda text: text.replace(": test", ": =").encode(),
    "y for true": lambda text: text.replace("- cluster:", "- cluster:\n    disable-compression: y").encode(),
    "entries with no name": lambda text: text.replace("users:", "users:\n- user: {}").encode(),
    "an empty entry": lambda text: text.replace("clusters:", "clusters:\n-").encode(),
}


@pytest.mark.parametrize("saved", SAVED)
def test_the_file_is_read_alike(api_server, saved):
    file = api_server.kubeconfig()
    file.write_bytes(SAVED[saved](yaml.safe_dump(json.loads(file.read_text()))))
    assert both(file) == "admin"


def test_several_files_merge_alike(api_server, tmp_path, monkeypatch):
    first, second = (api_server.kubeconfig(user=certificate_of(api_server, name)) for name in ("ada", "bea"))
    first.write_text(json.dumps({"users": json.loads(first.read_text())["users"]}))
    (tmp_path / "empty").touch()
    monkeypatch.setenv(
        "KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "absent", tmp_path / "empty", first, second]))
    )
    assert both(None) == "ada"


def test_the_authority_may_be_the_servers_own_certificate_or_none(api_server):
    own = {"certificate-authority-data": None, "certificate-authority": "issued-0.crt"}
    unchecked = {"certificate-authority-data": None, "insecure-skip-tls-verify": True}
    assert [both(api_server.kubeconfig(cluster=each)) for each in (own, unchecked)] == ["admin"] * 2


def test_a_server_behind_kubectl_proxy_needs_no_scheme_and_no_user(api_server, tmp_path):
    port, log = free_port(), tmp_path / "log"
    command = [tool("kubectl"), f"--kubeconfig={api_server.kubeconfig()}", "proxy", f"--port={port}"]
    relay = Process([*command, "--api-prefix=/prefix/"], log, ready=lambda: "Starting to serve" in log.read_text())
    plain = Process([*command[:-1], f"--port={(other := free_port())}"], tmp_path / "other")
    try:
        relay.start()
        plain.start()
        wait_until(lambda: "Starting to serve" in plain.log())
        for server in (f"127.0.0.1:{other}", f"http://127.0.0.1:{port}/prefix/?a=b"):
            file = api_server.kubeconfig(cluster={"server": server, "certificate-authority-data": None})
            file.write_text(json.dumps(json.loads(file.read_text()) | {"users": None}))
            assert both(file) == "admin"
    finally:
        relay.stop()
        plain.stop()


@pytest.mark.parametrize(
    ("form", "asked"),
    [("http://{}", "kubernetes"), ("socks5://{}", "kubernetes"), ("socks5://me:p%40ss@{}", "me:p@ss@kubernetes")],
)
def test_a_proxy_is_asked_for_the_server_by_name(api_server, form, asked):
    with proxy_to(api_server.port) as proxy:
        cluster = {"server": "https://kubernetes:6443", "proxy-url": form.format(proxy.address)}
        assert both(api_server.kubeconfig(cluster=cluster)) == "admin"
    assert proxy.asked == [asked] * 2


def test_the_environment_may_name_a_socks_proxy_and_capitals_win(api_server, monkeypatch):
    with proxy_to(api_server.port) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"socks5h://{proxy.address}")
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{free_port()}")
        assert both(api_server.kubeconfig(cluster={"server": "https://kubernetes:6443"})) == "admin"


def test_a_socks_proxy_that_is_down_is_named(api_server):
    file = api_server.kubeconfig(cluster={"proxy-url": f"socks5://me:hunter2@127.0.0.1:{free_port()}"})
    with pytest.raises(ClusterError, match=r"through the proxy: the proxy does not answer$"):
        asyncio.run(user_of(file))


def test_a_plugin_is_told_the_same_about_the_cluster(api_server, tmp_path):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a", "tries": 3}}
    cluster = {"certificate-authority-data": None, "certificate-authority": "ca.crt", "disable-compression": True}
    user = plugin(tmp_path / "log", *[{"token": api_server.token}] * 2, provideClusterInfo=True)
    both(api_server.kubeconfig(user=user, cluster=cluster | {"extensions": [extension]}))
    theirs, ours = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert ours == theirs


def test_at_a_terminal_a_plugin_may_ask_the_user(api_server):
    api_server.add_nodes(m.node("a"))
    reply = json.dumps({"apiVersion": V1, "kind": "ExecCredential", "status": {"token": "%s"}})
    told = """case "$KUBERNETES_EXEC_INFO" in *'"interactive":true'*) ;; *) exit 1;; esac"""
    user = shell_plugin(f"{told}; echo Token? >&2; read token; printf '{reply}' $token", interactiveMode="Always")
    for program in ([tool("kubectl"), "get", "--raw=/api/v1/nodes"], [*TAINTWISE, "snapshot"]):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, f"{api_server.token}\n".encode())
        command = [*program, f"--kubeconfig={api_server.kubeconfig(user=user)}"]
        done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=120, check=False)
        os.close(keyboard)
        os.close(terminal)
        assert (done.returncode, done.stderr) == (0, "Token?\n")
