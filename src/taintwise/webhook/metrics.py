"""The webhook's Prometheus metrics. A process has them only while it serves the webhook."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 2.5)


class WebhookMetrics:
    """The metrics about admission reviews."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.reviews = Counter(
            "taintwise_webhook_reviews",
            "Admission reviews, by outcome: allowed, patched, warned, denied, malformed or failed.",
            ["path", "outcome"],
            registry=registry,
        )
        self.breaches = Counter(
            "taintwise_webhook_breaches",
            "Violations of the policy's restrict section, by outcome: denied, warned, or would-deny in a dry run.",
            ["outcome"],
            registry=registry,
        )
        self.seconds = Histogram(
            "taintwise_webhook_review_seconds",
            "The time taken to answer an admission review.",
            ["path"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )


def certificate_expiry_gauge(registry: CollectorRegistry) -> Gauge:
    """Register and return the gauge for the expiry of the webhook's certificate."""
    return Gauge(
        "taintwise_webhook_certificate_expiry_seconds",
        "When the webhook's certificate expires, in Unix time.",
        registry=registry,
    )
