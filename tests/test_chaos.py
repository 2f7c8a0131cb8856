"""The short form of bench/chaos: each kind of fault once."""

import pytest

from bench.chaos.faults import FAULTS
from bench.chaos.run import run


@pytest.mark.root
@pytest.mark.timeout(900)
def test_every_answer_survives_every_kind_of_fault(tmp_path):
    report = run(tmp_path, len(FAULTS), swarms=2, seed=0)
    assert len(report.outcomes) == len(FAULTS) and not report.errors and not report.leaked_files
    assert report.answers["equal"] > 2 * len(FAULTS) and not report.answers["wrong"]
