"""Builds docs/reference/metrics.md from the definitions of the Prometheus metrics."""

from prometheus_client import CollectorRegistry
from prometheus_client.metrics import MetricWrapperBase

from taintwise.controller.metrics import Metrics
from taintwise.webhook.metrics import WebhookMetrics, certificate_expiry_gauge

_INTRODUCTION = """\
# Metrics

`taintwise run --listen HOST:PORT` serves these Prometheus metrics at `/metrics`, together with the standard `process_`
metrics. The Helm chart serves them on the port `metrics.port`. Only the leader counts nodes and alarms.
"""
_TABLE_HEAD = ["| Metric | Type | Labels | Meaning |", "|---|---|---|---|"]


def metrics_page():
    controller = Metrics()
    registry = CollectorRegistry()
    webhook_metrics = [*vars(WebhookMetrics(registry)).values(), certificate_expiry_gauge(registry)]

    lines = [_INTRODUCTION, "## Controller", "", *_TABLE_HEAD]
    for metric in vars(controller).values():
        if isinstance(metric, MetricWrapperBase):
            lines.append(_row(metric.describe()[0], metric))
    for family in controller.collect():
        lines.append(_row(family, family))
    lines += ["", "## Webhook", "", "A process has these metrics only if it serves the webhook.", "", *_TABLE_HEAD]
    for metric in webhook_metrics:
        lines.append(_row(metric.describe()[0], metric))
    return "\n".join(lines) + "\n"


def _row(family, definition):
    name = f"{family.name}_total" if family.type == "counter" else family.name
    # prometheus_client has no public way to get the label names of a metric that has no samples yet.
    labels = ", ".join(f"`{label}`" for label in definition._labelnames)
    return f"| `{name}` | {family.type} | {labels} | {family.documentation} |"
