"""`taintwise run`: the flags of the controller and the webhook."""

import gc
from typing import Annotated, Literal

from typer import Option

from taintwise.cli.console import emit, style_for, warn
from taintwise.cli.options import ClusterName, Context, Files, Inputs, Kubeconfig, exit_if_broken
from taintwise.commands.common.action_report import actions_json, actions_text
from taintwise.commands.run import (
    NO_POLICY_MESSAGE,
    is_offline_pass,
    live_pass,
    loaded_policy_manifest,
    offline_pass,
    policy_files_or_default,
)
from taintwise.controller.options import RULE_SECTIONS, Leadership, Options
from taintwise.formats.writing import to_json, to_yaml
from taintwise.model.cluster import Cluster
from taintwise.model.errors import InputError
from taintwise.model.units import Duration


def run(
    policy: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Read the policy from this file. Can be repeated. The default is taintwise.yaml."),
    ] = None,
    once: Annotated[bool, Option("--once", help="Apply the policy once, print the actions, and exit.")] = False,
    dry_run: Annotated[
        bool,
        Option(
            "--dry-run",
            help="Only report the actions, and change nothing. --tls-self-issue still writes its certificate.",
        ),
    ] = False,
    cleanup: Annotated[
        bool, Option("--cleanup", help="Remove all of taintwise's taints, cordons and node annotations, and exit.")
    ] = False,
    print_policy: Annotated[
        bool, Option("--print-policy", help="Print the policy as it was loaded, and exit.")
    ] = False,
    watch_policies: Annotated[
        bool, Option("--watch-policies", help="Also enforce the Policy objects in the cluster.")
    ] = False,
    policy_sections: Annotated[
        str,
        Option(
            metavar="LIST",
            help="The sections that a Policy object may have. An object with rules in another section is rejected.",
        ),
    ] = ",".join(RULE_SECTIONS),
    files: Files = None,
    cluster_name: ClusterName = "",
    output: Annotated[Literal["text", "json"], Option("--output", "-o", help="The output format.")] = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    kube_api_qps: Annotated[
        float, Option(metavar="N", help="The most requests to send to the API server in one second. 0 means no limit.")
    ] = 50,
    kube_api_burst: Annotated[
        int, Option(metavar="N", min=1, help="How many requests may be sent in a burst, above that rate.")
    ] = 100,
    watch_timeout: Annotated[
        str,
        Option(
            metavar="TIME",
            help="The timeout of each watch request. A watch that is silent for a third longer than this is replaced.",
        ),
    ] = "45s",
    listen: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Serve /metrics, /healthz and /readyz on this address, such as :8080."),
    ] = None,
    log_level: Annotated[
        Literal["info", "warning", "error"], Option(help="The lowest level of the messages to log.")
    ] = "info",
    own_namespace: Annotated[
        str,
        Option(
            metavar="NAME", envvar="POD_NAMESPACE", help="The namespace of taintwise's own pods.", show_default=False
        ),
    ] = "",
    leader_elect: Annotated[
        bool,
        Option("--leader-elect", help="Make changes only while holding a Lease, so that several replicas can run."),
    ] = False,
    leader_elect_name: Annotated[
        str,
        Option(metavar="NAME", help="The name of the Lease. NAMESPACE/NAME of the Lease also names this installation."),
    ] = "taintwise",
    leader_elect_namespace: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The namespace of the Lease. The default is --own-namespace, or else the namespace of the "
            "kubeconfig context.",
            show_default=False,
        ),
    ] = "",
    leader_elect_identity: Annotated[
        str,
        Option(
            metavar="NAME",
            help="This process's name in the Lease. No other running process may have it. For example, use the pod's"
            " UID.",
            show_default=False,
        ),
    ] = "",
    take_over_from: Annotated[
        list[str] | None,
        Option(
            metavar="NAMESPACE/NAME",
            help="Take over the nodes of this installation, which no longer runs. Can be repeated.",
            show_default=False,
        ),
    ] = None,
    leader_elect_lease_duration: Annotated[
        str,
        Option(
            metavar="TIME", help="How long another replica waits before it takes over a Lease that was not renewed."
        ),
    ] = "15s",
    leader_elect_renew_deadline: Annotated[
        str, Option(metavar="TIME", help="How long the leader tries to renew the Lease before it stops making changes.")
    ] = "10s",
    leader_elect_retry_period: Annotated[
        str, Option(metavar="TIME", help="How long to wait between attempts to get or renew the Lease.")
    ] = "2s",
    webhook_port: Annotated[
        int | None, Option(metavar="PORT", min=1, max=65535, help="Serve the admission webhook on this port.")
    ] = None,
    webhook_host: Annotated[
        str,
        Option(
            metavar="HOST",
            help="The address that the webhook listens on. The default is every address.",
            show_default=False,
        ),
    ] = "",
    tls_cert_file: Annotated[
        str,
        Option(
            metavar="FILE",
            help="The webhook's certificate. The file is read again when it changes.",
            show_default=False,
        ),
    ] = "",
    tls_private_key_file: Annotated[
        str, Option(metavar="FILE", show_default=False, help="The private key of the webhook's certificate.")
    ] = "",
    tls_self_issue: Annotated[
        str,
        Option(
            metavar="NAME",
            help="Let taintwise issue the webhook's certificate. The certificate is kept in the Secret with this "
            "name, and its CA in the webhook configurations with this name, even in a dry run.",
            show_default=False,
        ),
    ] = "",
    tls_validity: Annotated[
        str, Option(metavar="TIME", help="How long a certificate from --tls-self-issue is valid.")
    ] = "8760h",
) -> None:
    """Run the controller and the webhook, which enforce the policy in a cluster.

    The policy can have readiness gates, node problems, evictions, and tolerations to inject or restrict. --policy
    also accepts a descheduler policy, a nidhogg configuration, NodeReadinessRules or draino's Deployment.

    \b
    Examples:
      # See what the policy would do in the live cluster.
      taintwise run --policy taintwise.yaml --once --dry-run
      # Do the same with a dump, and no cluster.
      taintwise run --policy taintwise.yaml --once --dry-run -f dump.json
    """
    policy_files = policy_files_or_default(policy)
    may_find_policy_in_files = bool(files) and not print_policy
    if not (policy_files or watch_policies or cleanup or may_find_policy_in_files):
        raise InputError(NO_POLICY_MESSAGE)
    if files and watch_policies and not cleanup:
        raise InputError("--watch-policies cannot be used with -f. Give the Policy objects as files instead")
    if files and not (cleanup or print_policy or (once and dry_run)):
        raise InputError("-f needs --once --dry-run, because the controller can change only a live cluster")
    is_single_pass = once or cleanup
    if listen and is_single_pass:
        warn("--listen is ignored with --once or --cleanup")
    leadership = None
    if leader_elect:
        leadership = _parse_leadership(
            leader_elect_name,
            leader_elect_identity,
            leader_elect_lease_duration,
            leader_elect_renew_deadline,
            leader_elect_retry_period,
        )
    options = Options(
        policy_files=policy_files,
        watches_policies=watch_policies,
        policy_sections=_parse_sections(policy_sections),
        kubeconfig=kubeconfig,
        context=context,
        dry_run=dry_run,
        qps=kube_api_qps,
        burst=kube_api_burst,
        watch_timeout=max(round(Duration.parse(watch_timeout)), 1),
        own_namespace=own_namespace,
        listen=_parse_address(listen) if listen else None,
        lease_name=leader_elect_name,
        lease_namespace=leader_elect_namespace,
        takes_over=tuple(take_over_from or ()),
        leadership=leadership,
    )
    if print_policy:
        manifest = loaded_policy_manifest(options, warn)
        emit(to_json(manifest) if output == "json" else to_yaml(manifest))
        return
    if is_single_pass:
        if webhook_port:
            warn("the webhook is not served with --once or --cleanup")
        cluster = Inputs(files=files, policy=policy).load().single(cluster_name) if files else None
        _print_single_pass(options, cluster, is_json=output == "json", cleanup=cleanup)
        return

    # Imported here, so that a dry run on files loads no HTTP stack.
    from taintwise.controller import logs, process
    from taintwise.webhook.options import webhook_options
    from taintwise.webhook.server import webhook_server

    webhook = webhook_options(
        webhook_port, webhook_host, tls_cert_file, tls_private_key_file, tls_self_issue, Duration.parse(tls_validity)
    )
    logs.configure_logs(log_level)
    process.run_forever(options, webhook_server(webhook) if webhook else None)


def _print_single_pass(options: Options, from_files: Cluster | None, *, is_json: bool, cleanup: bool) -> None:
    """Make the pass of --once or --cleanup, and print its actions. `from_files` is what -f gave, if it was used."""
    gc.disable()  # as `main` does for the other short runs
    cluster = from_files or Cluster()
    if from_files and is_offline_pass(options, from_files, cleanup=cleanup):
        result = offline_pass(options, from_files, warn, cleanup=cleanup)
    else:
        # A live pass changes the cluster, so it does not start from files that are broken.
        exit_if_broken(cluster.unread)
        result = live_pass(options, from_files, warn, cleanup=cleanup)
    emit(actions_json(result.actions, cluster) if is_json else actions_text(result.actions, cluster, style_for()))
    if result.failure:
        raise result.failure
    exit_if_broken(cluster.unread)


def _parse_sections(text: str) -> tuple[str, ...]:
    """Parse --policy-sections, such as `gates,problems`."""
    sections = tuple(text.replace(",", " ").split())
    for section in sections:
        if section not in RULE_SECTIONS:
            raise InputError(
                f"--policy-sections {section}: unknown section. The sections are {', '.join(RULE_SECTIONS)}"
            )
    return sections


def _parse_address(text: str) -> tuple[str, int]:
    """Parse --listen into a host and a port. An IPv6 host is written in brackets, as in `[::1]:8080`."""
    host, colon, port = text.rpartition(":")
    is_port = port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) < 65536
    if not (colon and is_port):
        raise InputError(f"--listen {text}: write HOST:PORT, such as 127.0.0.1:8080, or :8080 for every address")
    return host.strip("[]"), int(port)


def _parse_leadership(name: str, identity: str, duration: str, renew_deadline: str, retry_period: str) -> Leadership:
    """Parse the --leader-elect-* flags."""
    leadership = Leadership(
        identity=identity,
        duration=int(Duration.parse(duration)),  # a Lease stores whole seconds
        renew_deadline=Duration.parse(renew_deadline),
        retry_period=Duration.parse(retry_period),
    )
    if not name or not 0 < leadership.retry_period < leadership.renew_deadline < leadership.duration:
        raise InputError(
            "--leader-elect-name must not be empty, and the --leader-elect times must be in this order: "
            "0 < retry period < renew deadline < lease duration"
        )
    return leadership
