"""Reads kubeconfig files, and picks the cluster and the user as kubectl does.

Error messages name files and entries, but never quote their contents, because a kubeconfig holds secrets.
"""

import base64
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
from yarl import URL

from taintwise.formats.text import decode_leniently
from taintwise.formats.yaml_reader import read_yaml
from taintwise.kube.config.exec_plugin import Plugin
from taintwise.kube.config.proxies import is_loopback, proxy_from_environment
from taintwise.model.connection import DEFAULT_PAGE_SIZE, connection_flags
from taintwise.model.errors import ClusterError, InputError, did_you_mean

DEFAULT_KUBECONFIG = "~/.kube/config"
SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_SECTIONS = ("cluster", "user", "context")
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_CLIENT_CERTIFICATE = ("client-certificate", "client-certificate-data")
_AUTHORITY = ("certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify")
SOCKS_SCHEMES = ("socks5", "socks5h")


class Authority(msgspec.Struct, rename="kebab"):
    """The fields of a kubeconfig's cluster that say how to verify the API server."""

    certificate_authority: str | None = None
    certificate_authority_data: str | None = None
    insecure_skip_tls_verify: bool = False


class User(msgspec.Struct, rename="kebab"):
    """The credentials that are written in a kubeconfig's user."""

    username: str | None = None
    password: str | None = None
    token: str | None = None
    token_file: str | None = msgspec.field(default=None, name="tokenFile")
    client_certificate: str | None = None
    client_certificate_data: str | None = None
    client_key: str | None = None
    client_key_data: str | None = None


@dataclass(frozen=True)
class ClientConfig:
    """Everything needed to call one API server. The fields that may hold secrets are left out of the repr."""

    server: URL  # has no user name or password, so it may be shown
    context: str
    namespace: str  # the context's namespace, or in a cluster the pod's own
    authority: Authority = field(repr=False)
    user: User = field(repr=False)
    proxy: URL | None = field(default=None, repr=False)
    server_name: str | None = None  # `tls-server-name`: the name to expect in the server's certificate
    compress: bool = True  # whether to ask for gzip
    impersonation: tuple[tuple[str, str], ...] = ()  # the Impersonate-* headers
    request_timeout: float = 0  # from --request-timeout; 0 keeps the client's default
    page_size: int = DEFAULT_PAGE_SIZE  # from --chunk-size; 0 asks for each list in one piece
    plugin: Plugin | None = field(default=None, repr=False)
    exec_cluster: dict[str, Any] | None = field(default=None, repr=False)  # the cluster's details for the plugin
    id_token: str | None = field(default=None, repr=False)  # from the oidc auth-provider


class _ClusterExtras(msgspec.Struct, rename="kebab"):
    """The optional connection settings of a kubeconfig's cluster."""

    tls_server_name: str | None = None
    proxy_url: str | None = None
    disable_compression: bool = False


class _AuthProvider(msgspec.Struct):
    name: str = ""
    config: dict[str, str | None] | None = None


class _UserExtras(msgspec.Struct, rename="kebab"):
    """The fields of a kubeconfig's user that get a credential from a plugin or an auth-provider."""

    exec: Plugin | None = None
    auth_provider: _AuthProvider | None = None


class _Impersonation(msgspec.Struct, rename="kebab"):
    """The `as`, `as-uid`, `as-groups` and `as-user-extra` fields of a kubeconfig's user."""

    user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, list[str]] = {}

    def headers(self) -> tuple[tuple[str, str], ...]:
        """Return the Impersonate-* headers, as pairs because a header may be repeated."""
        pairs = [("User", self.user), ("Uid", self.as_uid)]
        pairs += [("Group", group) for group in self.as_groups]
        for key, values in self.as_user_extra.items():
            pairs += [(f"Extra-{quote(key, safe='')}", value) for value in values]
        return tuple((f"Impersonate-{name}", value) for name, value in pairs if value)


class _Entry(NamedTuple):
    """One cluster, user or context of a kubeconfig, with the file that defines it."""

    fields: dict[str, Any]
    file: Path


class _Merged:
    """Several kubeconfig files, merged. The first file that defines a name, or the current context, wins."""

    def __init__(self, files: list[Path]) -> None:
        self.current = ""
        self.sections: dict[str, dict[str, _Entry]] = {section: {} for section in _SECTIONS}
        for file in files:
            document = _read(file)
            self.current = self.current or str(document.get("current-context") or "")
            for section, entries in self.sections.items():
                for name, fields in _entries(document, section, file).items():
                    entries.setdefault(name, _Entry(fields, file))

    def entry(self, section: str, name: object) -> _Entry:
        """Return the cluster, user or context with this name. Raises InputError if there is none."""
        entries = self.sections[section]
        if str(name) not in entries:
            raise InputError(f'the kubeconfig has no {section} "{name}"{did_you_mean(str(name), entries)}')
        return entries[str(name)]


def load_client_config(
    kubeconfig: str | Path | None = None, context: str | None = None, *, service_account: str | Path = SERVICE_ACCOUNT
) -> ClientConfig:
    """Return the settings for calling the cluster of `context`, or by default of the current context.

    The settings come from the file `kubeconfig`, or else the files in KUBECONFIG, or else ~/.kube/config. If those give
    no context and this process runs in a pod, they come from the pod's service account. Flags such as `--as` are
    applied on top (see `model.connection`).
    """
    if kubeconfig:
        named = [str(kubeconfig)]
    else:
        named = (os.environ.get("KUBECONFIG") or DEFAULT_KUBECONFIG).split(os.pathsep)
    paths = [Path(os.path.expanduser(name)) for name in named if name]  # noqa: PTH111 (Path's raises without a home)
    files = [path for path in paths if kubeconfig or os.path.exists(path)]  # noqa: PTH110 (Path's raises on EACCES)
    merged = _Merged(files)
    if name := context or merged.current:
        return _with_connection_flags(_from_context(merged, name))
    if not kubeconfig and os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT"):
        return _with_connection_flags(_in_cluster(service_account))
    if merged.sections["context"]:
        raise InputError("the kubeconfig has no current context. Choose a context with --context", str(files[0]))
    searched = " or ".join(map(str, paths))
    raise ClusterError(
        f"no cluster to connect to: found no kubeconfig context in {searched}. "
        "Name a kubeconfig with --kubeconfig, or, to read files instead, give their paths as in `taintwise check .`"
    )


def _with_connection_flags(config: ClientConfig) -> ClientConfig:
    """Apply the command line's flags. Each `--as` flag replaces only its own field of the kubeconfig."""
    flags = connection_flags()
    flag_headers = _Impersonation(user=flags.as_user, as_uid=flags.as_uid, as_groups=flags.as_groups).headers()
    replaced_names = {name for name, _ in flag_headers}
    kept_headers = tuple(header for header in config.impersonation if header[0] not in replaced_names)
    headers = flag_headers + kept_headers
    if flag_headers and "Impersonate-User" not in dict(headers):
        raise InputError("--as-group and --as-uid need --as, which names the user to act as")
    return replace(config, impersonation=headers, request_timeout=flags.request_timeout, page_size=flags.page_size)


def _read(file: Path) -> dict[str, Any]:
    """Return the first YAML document of a kubeconfig file. An empty file gives an empty mapping."""
    try:
        documents = read_yaml(decode_leniently(file.read_bytes()), str(file))
        first_document, _ = next(documents, (None, 1))
        document = first_document or {}
    except OSError as error:
        raise InputError(f"cannot read the kubeconfig: {error.strerror}", str(file)) from None
    except InputError as error:
        raise InputError("the kubeconfig is not valid YAML", str(file), error.line) from None
    if not isinstance(document, dict):
        raise InputError("this file is not a kubeconfig, because it is not a YAML mapping", str(file))
    return document


def _entries(document: dict[str, Any], section: str, file: Path) -> dict[str, dict[str, Any]]:
    """Return the fields of each cluster, user or context in one file, by name."""
    folder = file.absolute().parent
    entries = {}
    try:
        for entry in document.get(f"{section}s") or []:
            if entry:
                entries[str(entry.get("name") or "")] = _resolve(entry.get(section) or {}, folder)
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{section}s must be a list of entries with a name and a {section}", str(file)) from None
    return entries


def _resolve(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Drop an entry's empty fields, and make its paths absolute. Paths are relative to the kubeconfig's folder."""
    fields = {key: value for key, value in fields.items() if value not in (None, "")}
    fields |= {key: str(folder / fields[key]) for key in _PATH_FIELDS if key in fields}
    # A command with no slash is looked up on PATH, so it stays as it is.
    command = fields.get("exec", {}).get("command", "")
    if os.sep in command:
        fields["exec"] = {**fields["exec"], "command": str(folder / command)}
    return fields


def _from_context(merged: _Merged, name: str) -> ClientConfig:
    """Build the client's settings from the named context, with its cluster and its user."""
    context = merged.entry("context", name)
    cluster = merged.entry("cluster", context.fields.get("cluster", ""))
    user_name = str(context.fields.get("user", ""))
    user = merged.sections["user"].get(user_name, _Entry({}, context.file))
    try:
        extras = msgspec.convert(cluster.fields, _ClusterExtras)
        server = _server(cluster, user)
        # Credentials are never sent over plain HTTP, so the user must exist only for HTTPS.
        is_secure = server.scheme == "https"
        if user_name and is_secure:
            merged.entry("user", user_name)  # raises if the user is not defined
        authority = msgspec.convert(cluster.fields, Authority)
        credentials = msgspec.convert({"username": server.user, "password": server.password} | user.fields, User)
        namespace = msgspec.convert(context.fields.get("namespace", "default"), str)
        methods = msgspec.convert(user.fields if is_secure else {}, _UserExtras)
        impersonation = msgspec.convert(user.fields, _Impersonation).headers()
    except msgspec.ValidationError as error:
        raise InputError(f'context "{name}" is not valid: {error}', str(context.file)) from None
    has_token = any(key in user.fields for key in ("token", "tokenFile", "username"))
    has_certificate = any(key in user.fields for key in _CLIENT_CERTIFICATE)
    # As in kubectl, a credential that is written in the kubeconfig wins over a plugin.
    plugin = None if has_token or has_certificate else methods.exec
    proxy = _proxy(server, extras.proxy_url, cluster.file)
    if proxy and proxy.scheme in SOCKS_SCHEMES and is_secure and extras.tls_server_name not in (None, server.host):
        raise InputError("tls-server-name is not supported through a SOCKS proxy", str(cluster.file))
    return ClientConfig(
        server.with_user(None),
        name,
        namespace.strip(),
        authority,
        credentials,
        proxy=proxy,
        server_name=extras.tls_server_name,
        compress=not (extras.disable_compression or is_loopback(server)),
        impersonation=impersonation,
        plugin=plugin,
        exec_cluster=_cluster_info_for_plugin(cluster) if plugin and plugin.provide_cluster_info else None,
        id_token=_id_token(methods.auth_provider, user.file) if methods.auth_provider and not has_token else None,
    )


def _server(cluster: _Entry, user: _Entry) -> URL:
    """Return the API server's URL. Without a scheme, it is https only if the entries have TLS settings."""
    has_tls = any(map(cluster.fields.get, _AUTHORITY)) or any(map(user.fields.get, _CLIENT_CERTIFICATE))
    text = msgspec.convert(cluster.fields.get("server", ""), str)
    return _parse_url(text, "https" if has_tls else "http", "the cluster's server", cluster.file).with_query(None)


def _id_token(provider: _AuthProvider, file: Path) -> str:
    """Return the id-token of an oidc auth-provider. Raises InputError for any other provider."""
    if provider.name != "oidc":
        named = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}.get(provider.name, "the provider's exec plugin")
        raise InputError(f"this auth-provider is not supported. Use {named} instead", str(file))
    if token := (provider.config or {}).get("id-token"):
        return token
    raise InputError("the oidc auth-provider has no id-token. Run any kubectl command to get an id-token", str(file))


def _cluster_info_for_plugin(cluster: _Entry) -> dict[str, Any]:
    """Return the `spec.cluster` that is given to a credential plugin that sets `provideClusterInfo`."""
    shared = ("server", "tls-server-name", *_AUTHORITY[1:], "proxy-url", "disable-compression")
    info = {key: cluster.fields[key] for key in shared if cluster.fields.get(key)}
    if file := cluster.fields.get("certificate-authority"):
        try:
            info["certificate-authority-data"] = base64.b64encode(Path(file).read_bytes()).decode()
        except (OSError, ValueError):
            raise InputError(f"cannot read the certificate-authority {file}", str(cluster.file)) from None
    extensions = cluster.fields.get("extensions")
    if isinstance(extensions, list):
        for extension in extensions:
            if isinstance(extension, dict) and extension.get("name") == "client.authentication.k8s.io/exec":
                info["config"] = extension.get("extension")
    return info


def _in_cluster(service_account: str | Path) -> ClientConfig:
    """Return the settings of a pod, from its environment and the files of its service account."""
    folder = Path(service_account)
    try:
        token, namespace = (folder / "token").read_text(), (folder / "namespace").read_text()
    except OSError:
        raise ClusterError(
            f"found no kubeconfig, and cannot read a service account token in {service_account}"
        ) from None
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    if ":" in host:  # an IPv6 address
        host = f"[{host}]"
    server = _parse_url(f"{host}:{port}", "https", "KUBERNETES_SERVICE_HOST")
    authority = Authority(certificate_authority=str(folder / "ca.crt"))
    user = User(token=token, token_file=str(folder / "token"))
    return ClientConfig(server, "default", namespace.strip() or "default", authority, user, proxy=_proxy(server))


def _proxy(server: URL, stated: str | None = None, file: Path | None = None) -> URL | None:
    """Return the proxy for the server: the kubeconfig's `proxy-url` (`stated`), or else the environment's, if any."""
    if stated:
        return _parse_url(stated, "http", "proxy-url", file, SOCKS_SCHEMES)
    ambient = proxy_from_environment(server)
    return _parse_url(ambient, "http", f"{server.scheme.upper()}_PROXY", None, SOCKS_SCHEMES) if ambient else None


def _parse_url(text: str, default_scheme: str, what: str, file: Path | None = None, also: tuple[str, ...] = ()) -> URL:
    """Parse an http or https URL. `what` names the setting in an error, and `also` lists more allowed schemes."""
    try:
        url = URL(text if "://" in text else f"{default_scheme}://{text}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https", *also) or not url.host:
        kinds = "http, https or socks5" if also else "http or https"
        raise InputError(f"{what} must be an {kinds} URL", str(file or ""))
    return url.with_fragment(None)
