import os
from unittest.mock import patch

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def swarm_home(tmp_path_factory):
    """One scratch home for the whole run, so that kernels compile once and the user's own home is never touched."""
    home = tmp_path_factory.mktemp("home")
    os.environ["SWARM_HOME"] = str(home)
    os.environ.pop("SWARM_KEY", None)
    return home


@pytest.fixture(scope="session", autouse=True)
def brief_timings():
    """No test depends on how fast a worker really is."""
    with patch("swarm.root.surveying.TIMING_SECONDS", 0.01):
        yield
