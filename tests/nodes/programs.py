"""The installed programs, run as a user runs them."""

import json
import os
import re
import subprocess
import sysconfig
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE

SCRIPTS = Path(sysconfig.get_path("scripts"))


@contextmanager
def started(program, *arguments, env=None, on=None, **streams):
    """`on` is a host of support.network."""
    streams = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE} | streams
    command = [*(on.prefix if on else ()), SCRIPTS / program, *map(str, arguments)]
    environment = os.environ | (on.environment if on else {}) | (env or {})
    with subprocess.Popen(command, env=environment, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(program, *arguments, input=b"", **options):
    with started(program, *arguments, stdin=PIPE, **options) as process:
        output, errors = process.communicate(input)
    return subprocess.CompletedProcess(arguments, process.returncode, (output or b"").decode(), errors.decode())


def root(*arguments, **options):
    result = finished("swarm-root", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def root_json(*arguments, **options):
    return json.loads(root(*arguments, "--json", **options).stdout)


def refusal(*arguments, program="swarm-root", **options):
    """The line with which a program fails. Only its plan may come before that."""
    result = finished(program, *arguments, **options)
    assert result.returncode > 0 and not result.stdout
    planning = "Plan", "  ", "Leaving out", "Sending to", "Timing"
    (line,) = (line for line in result.stderr.splitlines() if not line.startswith(planning))
    assert line.startswith("Error: ")
    return line


@contextmanager
def worker(*arguments, **options):
    """A daemon on a free port, as a process with `greeting` and `address`."""
    with started("swarm-worker", "--port", 0, "--threads", 1, *arguments, **options) as process:
        process.greeting = process.stdout.readline().decode()
        process.address = re.search(r"listening on (\S+)", process.greeting)[1]
        yield process


def read_until(stream, ending):
    seen = b""
    while not seen.endswith(ending):
        byte = os.read(stream.fileno(), 1)
        assert byte, seen
        seen += byte
    return seen
