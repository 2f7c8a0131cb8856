import signal
import time

import psutil
import pytest

from nodes.programs import root_json, started
from support.daemons import has_ended


@pytest.mark.timeout(120)
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_stopped_root_leaves_no_process_and_frees_the_daemons(endless_model, model, workers, stop, status):
    with started("swarm-root", "run", endless_model, "Hi", "--workers", f"{workers},local", "--split=tensor") as root:
        assert root.stdout.read(1)
        (child,) = psutil.Process(root.pid).children(recursive=True)
        root.send_signal(stop)
        errors = root.communicate()[1]
    assert root.returncode == status and b"Traceback" not in errors
    while not has_ended(child):
        time.sleep(0.05)
    assert len(root_json("run", model, "Hi", "--max-tokens", 1, "--workers", workers)["tokens"]) == 1
