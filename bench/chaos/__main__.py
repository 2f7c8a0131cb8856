"""python -m bench.chaos"""

import os
import re
import tempfile
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path
from statistics import median

from bench.chaos.faults import FAULTS, HARMLESS
from bench.chaos.run import Outcome, Report, run
from bench.chaos.soak import soak


def _line(title: str, outcomes: list[Outcome]) -> str:
    noticed = [each.noticed_seconds for each in outcomes if each.noticed_seconds is not None]
    spans = (
        f"{median(each):.1f} / {max(each):.1f}" if each else ""
        for each in (noticed, [each.pause_seconds for each in outcomes])
    )
    return f"| {title} | {len(outcomes)} | {sum(len(each.verdicts) for each in outcomes)} | {' | '.join(spans)} |"


def _show(report: Report) -> None:
    print("| fault | count | devices lost | noticed, s: median / worst | pause, s: median / worst |")
    print("|---|--:|--:|--:|--:|")
    for name in (fault.__name__ for fault in FAULTS):
        print(_line(name.replace("_", " "), [each for each in report.outcomes if each.fault == name]))
    harmless = [fault.__name__ for fault in HARMLESS]
    print(_line("all that take a device", [each for each in report.outcomes if each.fault not in harmless]), end="\n\n")
    verdicts = (
        f"{each.fault}: {re.sub(r'w[0-9] [(].*?[)]', 'W', text)}" for each in report.outcomes for text in each.verdicts
    )
    for text, count in sorted(Counter(verdicts).items()):
        print(f"{count:4} {text}")
    print(f"\nAnswers: {dict(report.answers)}. Files leaked: {report.leaked_files}. Failed: {len(report.errors)}")
    print(*set(report.errors), sep="\n")


def main() -> None:
    parser = ArgumentParser(description="Faults under load, then a soak. Needs Linux, root, iproute2 and nftables.")
    parser.add_argument("--faults", type=int, default=210)
    parser.add_argument("--swarms", type=int, default=10, help="that share the faults, and run at once")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--requests", type=int, default=5000, help="of the soak")
    given, report = parser.parse_args(), Report()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("SWARM_HOME", scratch)
        if given.faults:
            _show(report := run(Path(scratch), given.faults, given.swarms, given.seed))
        for done, processes in soak(Path(scratch), given.requests) if given.requests else ():
            print(
                f"After {done} requests:", "; ".join(f"{size / 1e6:.1f} MB, {files} files" for size, files in processes)
            )
    raise SystemExit(bool(report.errors or report.answers["wrong"]))


main()
