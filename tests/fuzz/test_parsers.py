import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps a process's memory")


@pytest.mark.parametrize("cases", [150, pytest.param(5000, marks=[pytest.mark.slow, pytest.mark.timeout(3600)])])
def test_every_parser_accepts_or_refuses_damaged_input(tmp_path, cases):
    command = [sys.executable, "-m", "fuzz.parsers", tmp_path, str(cases)]
    report = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1]))
    assert {name: set(outcomes) for name, outcomes in report.items()} == {
        name: {"accepted", "refused"} for name in report
    }
