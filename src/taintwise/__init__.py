"""Check, explain, simulate, fix and enforce Kubernetes taints and tolerations."""

__version__ = "0.1.0"
