import os
import signal
from unittest.mock import patch

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def swarm_home(tmp_path_factory):
    """One scratch home for the whole run, so that kernels compile once and the user's own home is never touched."""
    home = tmp_path_factory.mktemp("home")
    if "PYTEST_XDIST_WORKER" in os.environ:  # each process has a home, and they share what is compiled
        (shared := tmp_path_factory.getbasetemp().parent / "kernels").mkdir(exist_ok=True)
        (home / "cache").mkdir()
        (home / "cache" / "kernels").symlink_to(shared)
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
