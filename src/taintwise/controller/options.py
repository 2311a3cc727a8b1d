"""How `taintwise run` was asked to run."""

from msgspec import Struct


class Leadership(Struct, frozen=True, kw_only=True):
    name: str
    namespace: str
    duration: int
    renew_deadline: float
    retry_period: float


class Options(Struct, frozen=True, kw_only=True):
    policy_files: tuple[str, ...] = ()
    kubeconfig: str | None = None
    context: str | None = None
    dry_run: bool = False
    qps: float = 50
    burst: int = 100
    watch_timeout: int = 45
    own_namespace: str = ""
    listen: tuple[str, int] | None = None
    leadership: Leadership | None = None
