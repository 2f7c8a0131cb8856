import os
import signal
from unittest.mock import patch

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def swarm_home(tmp_path_factory, pytestconfig):
    """A scratch home, so that the user's own is never touched. Compiled kernels are kept in pytest's cache."""
    home = tmp_path_factory.mktemp("home")
    (home / "cache").mkdir()
    (home / "cache" / "kernels").symlink_to(pytestconfig.cache.mkdir("kernels"))
    os.environ["SWARM_HOME"] = str(home)
    os.environ.pop("SWARM_KEY", None)
    return home


@pytest.fixture(scope="session", autouse=True)
def brief_timings():
    """No test depends on how fast a worker really is."""
    with patch("swarm.root.surveying.TIMING_SECONDS", 0.01):
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts background jobs with Ctrl-C ignored, and the programs under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
