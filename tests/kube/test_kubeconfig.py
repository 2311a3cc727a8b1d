import json
import os

import pytest

from taintwise.kube.config.credentials import Credentials
from taintwise.kube.config.kubeconfig import load_client_config
from taintwise.model.errors import ClusterError, InputError


def write(path, name="prod", cluster=None, user=None, current=True):
    config = {
        "current-context": name if current else "",
        "clusters": [{"name": name, "cluster": {"server": "https://cluster.example", **(cluster or {})}}],
        "users": [{"name": name, "user": user or {"token": "hunter2"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(config))
    return path


def test_the_first_file_to_define_a_name_wins_and_paths_are_relative_to_their_own_file(tmp_path, monkeypatch):
    first = write(tmp_path / "a/config", cluster={"server": "https://first"}, user={"tokenFile": "t"}, current=False)
    second = write(tmp_path / "b/config", cluster={"server": "https://second"})
    third = write(tmp_path / "c/config", "dev", user={"exec": {"apiVersion": "v1", "command": "bin/login"}})
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "absent", first, "", second, third])))

    target = load_client_config()

    assert (target.context, str(target.server)) == ("prod", "https://first")
    assert target.user.token_file == str(tmp_path / "a/t")
    assert load_client_config(context="dev").plugin.command == str(tmp_path / "c/bin/login")
    assert str(load_client_config(second).server) == "https://second"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("users:\n- name: a\n  user: {token: *hunter2}", "config:3: the kubeconfig is not valid YAML"),
        ("hunter2", "not a kubeconfig"),
        ("users: hunter2", "users must be a list"),
        ("users: [{name: a, user: {exec: hunter2}}]", "users must be a list"),
        ("contexts: [{name: a}]", "no current context"),
        ("{current-context: prd, contexts: [{name: prod}]}", 'no context "prd"; did you mean prod?'),
        ("{current-context: a, contexts: [{name: a, context: {cluster: b}}]}", 'no cluster "b"'),
        ({"user": {"token": ["hunter2"]}}, "Expected `str | null`, got `array`"),
        ({"user": {"auth-provider": {"config": {"id-token": "hunter2"}}}}, "auth-provider is not supported"),
        ({"cluster": {"server": ""}}, "server must be an http or https URL"),
        ({"cluster": {"server": "https://me:hunter2@host:port"}}, "server must be an http or https URL"),
        ({"cluster": {"proxy-url": "ftp://me:hunter2@proxy"}}, "proxy-url must be an http, https or socks5 URL"),
        ({"cluster": {"proxy-url": "socks5://proxy", "tls-server-name": "a"}}, "tls-server-name is not supported"),
        ({"user": {"auth-provider": {"name": "gcp"}}}, "Use gke-gcloud-auth-plugin"),
        ({"user": {"auth-provider": {"name": "oidc", "config": {"refresh-token": "hunter2"}}}}, "has no id-token"),
        ({"cluster": {"server": 6443}}, "Expected `str`, got `int`"),
        ({"cluster": {"certificate-authority": "absent"}}, "a certificate or key file is missing"),
        ({"cluster": {"certificate-authority-data": "hunter2"}}, "cannot load the certificates"),
        ({"user": {"client-certificate-data": "aHVudGVyMg=="}}, "cannot load the certificates"),
    ],
)
def test_a_bad_kubeconfig_gets_one_line_without_its_secrets(tmp_path, content, message):
    file = tmp_path / "config"
    if isinstance(content, str):
        file.write_text(content)
    else:
        write(file, **content)
    with pytest.raises(InputError) as raised:
        Credentials(load_client_config(file))
    assert message in str(raised.value)
    assert "hunter2" not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_named_kubeconfig_must_exist_and_having_none_means_no_cluster(tmp_path):
    with pytest.raises(InputError, match="cannot read the kubeconfig"):
        load_client_config(tmp_path / "absent")
    with pytest.raises(ClusterError, match="no cluster to connect to"):
        load_client_config()


def test_a_target_can_be_logged(tmp_path):
    cluster = {"server": "https://me:hunter2@host", "proxy-url": "http://me:hunter2@proxy"}
    assert "hunter2" not in repr(load_client_config(write(tmp_path / "config", cluster=cluster)))


@pytest.mark.parametrize(
    ("server", "exempt", "proxied"),
    [
        ("cluster.example", ".corp, 10.96.0.0/12", True),
        ("10.0.0.1", ".corp, 10.96.0.0/12", True),
        ("10.96.0.1", ".corp, 10.96.0.0/12", False),
        ("10.96.0.1", "0.1", True),
        ("a.corp", ".corp", False),
        ("corp", ".corp", True),
        ("corp", "CORP", False),
        ("a.corp", "corp", False),
        ("acorp", "corp", True),
        ("a.corp", "*.corp", False),
        ("a.corp", "other,*", False),
        ("a.corp", "corp:443", True),
        ("[fd00::1]", "[fd00::1]:6443", False),
        ("[fd00::1]", "fd00::1", False),
        ("127.0.0.1", "", False),
    ],
)
def test_the_environments_proxy_applies_as_in_go(tmp_path, monkeypatch, server, exempt, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", exempt)
    target = load_client_config(write(tmp_path / "config", cluster={"server": f"https://{server}:6443"}))
    assert (target.proxy is not None) == proxied
