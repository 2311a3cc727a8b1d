"""Custom resources that make pods become workloads. Those that only refer to manifests become assumptions."""

from taintwise.inputs.custom_resources.expansion import with_custom_resources

__all__ = ["with_custom_resources"]
