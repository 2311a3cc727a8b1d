"""A token bucket, with the meaning that --kube-api-qps and --kube-api-burst have in Kubernetes' own components."""


class TokenBucket:
    """A `qps` of zero or less means no limit."""

    def __init__(self, qps: float, burst: int, now: float) -> None:
        self._qps = qps
        self._burst = max(burst, 1)
        self._tokens = float(self._burst)
        self._counted_at = now

    def take(self, now: float) -> float:
        """Take a token, and return the seconds to wait for it. The bucket goes into debt, so turns are kept."""
        if self._qps <= 0:
            return 0.0
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._qps) - 1
        self._counted_at = now
        return max(0.0, -self._tokens / self._qps)
