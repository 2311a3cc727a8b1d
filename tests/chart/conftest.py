import contextlib

import pytest

from chart.release import Release


@pytest.fixture
def install(tmp_path):
    """Makes a `Release`. Name it after the plane's fixture, so that its replicas stop first."""
    with contextlib.ExitStack() as stack:
        yield lambda plane, policy, **values: stack.enter_context(Release(plane, tmp_path, policy, **values))
