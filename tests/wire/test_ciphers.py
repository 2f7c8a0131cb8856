import os
import socket
import subprocess
import sys

import pytest

from swarm.wire.ciphers import prefer_chacha20_without_aes
from swarm.wire.tls import Tls

PI_4, PI_5 = "Features\t: fp asimd evtstrm crc32 cpuid\n", "Features\t: fp asimd evtstrm aes pmull sha1\n"
CLIENT = """
import pathlib, socket, sys
import typer  # the programs import it before swarm
from swarm.wire.ciphers import prefer_chacha20_without_aes
prefer_chacha20_without_aes(pathlib.Path(sys.argv[1]))
from swarm.wire.tls import Tls
Tls(b"key").client.wrap_socket(socket.create_connection(("127.0.0.1", int(sys.argv[2])))).close()
"""


@pytest.mark.parametrize(("cpuinfo", "chosen"), [(PI_4, True), (PI_5, False), ("flags\t: fpu sse2\n", False)])
def test_only_arm_without_aes_gets_the_configuration(tmp_path, monkeypatch, cpuinfo, chosen):
    monkeypatch.setattr(os, "environ", {})
    (tmp_path / "cpuinfo").write_text(cpuinfo)
    prefer_chacha20_without_aes(tmp_path / "cpuinfo")
    assert ("OPENSSL_CONF" in os.environ) is chosen


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is configured")
def test_a_program_on_such_a_device_gets_chacha20_from_any_other(tmp_path):
    (tmp_path / "cpuinfo").write_text(PI_4)
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = [sys.executable, "-c", CLIENT, tmp_path / "cpuinfo", str(server.getsockname()[1])]
        server.settimeout(60)
        with subprocess.Popen(command), Tls(b"key").server.wrap_socket(server.accept()[0], server_side=True) as link:
            assert link.cipher()[0] == "TLS_CHACHA20_POLY1305_SHA256"
