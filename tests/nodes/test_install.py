import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readmes_command_runs_outside_the_checkout(tmp_path, source):
    def call(*command):
        env = os.environ | {"SWARM_HOME": str(tmp_path / "home"), "PYTHONPATH": ""}
        return subprocess.check_output(command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, encoding="utf-8")

    scripts, package = tmp_path / "venv" / "bin", f"git+{CHECKOUT.as_uri()}"
    call(sys.executable, "-m", "venv", "venv")
    if source == "wheel":
        call(scripts / "pip", "wheel", "--no-deps", CHECKOUT)
        (package,) = tmp_path.glob("*-py3-none-any.whl")
    call(scripts / "pip", "install", package)
    arguments = re.search(r"\.venv/bin/swarm-root (run .*)", (CHECKOUT / "README.md").read_text("utf-8"))[1]
    assert "scatter" in call(scripts / "swarm-root", *shlex.split(arguments), "--temperature=0", "--max-tokens=200")
