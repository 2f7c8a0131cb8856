"""Why a device is missing: from what was observed to a cause and its fix, with no I/O."""

import errno
import socket
from dataclasses import dataclass

from swarm.wire.address import PORT, Address
from swarm.wire.beacon import Beacon

MAC_PERMISSION = (
    "macOS may be denying the local network: allow this terminal in "
    "System Settings > Privacy & Security > Local Network"
)
WSL_NAT = (
    "this is WSL behind its NAT, which no other device can reach and no broadcast crosses: put networkingMode=mirrored "
    "under [wsl2] in %USERPROFILE%\\.wslconfig and run `wsl --shutdown`, or install swarm on Windows itself"
)


@dataclass(frozen=True)
class Finding:
    text: str
    is_problem: bool = True


def windows_firewall(port: int) -> str:
    rule = "New-NetFirewallRule -DisplayName swarm -RemoteAddress LocalSubnet -Protocol"
    return f"in PowerShell as administrator, run `{rule} TCP -LocalPort {port}; {rule} UDP -LocalPort {PORT}`"


def unsent(host: str, error: OSError, platform: str) -> str:
    if platform == "darwin" and error.errno == errno.EHOSTUNREACH:
        return f"cannot broadcast to {host}. {MAC_PERMISSION}"
    return f"this machine blocks the broadcast to {host} ({error.strerror}): let UDP {PORT} out of its firewall or VPN"


def unreachable(address: Address, error: OSError, beacon: Beacon | None, platform: str) -> str:
    """No TCP connection could be made. `beacon` is what that host answered over UDP, and `platform` the asker's."""
    if isinstance(error, socket.gaierror):
        return "has a name that this machine cannot look up: check the spelling, or give its IP address"
    if beacon and beacon.port != address.port:
        return f"has a worker on port {beacon.port}, not {address.port}: name that port"
    if beacon and beacon.platform == "win32":
        return f"runs, but Windows Firewall blocks TCP port {address.port}: there, {windows_firewall(address.port)}"
    if beacon:
        return f"runs, but TCP port {address.port} is blocked: allow it in the firewall there"
    if isinstance(error, ConnectionRefusedError):
        return (
            f"is on, but nothing accepts TCP port {address.port}: start swarm-worker there (it stays on loopback "
            "until `swarm-worker join`), or allow the port in its firewall"
        )
    if platform == "darwin" and error.errno == errno.EHOSTUNREACH:
        return f"cannot be reached: check that it is on. {MAC_PERMISSION}"
    if error.errno in (errno.EHOSTUNREACH, errno.ENETUNREACH):
        return f"cannot be reached ({error.strerror}): check the address, its firewall, and that it is on this network"
    return (
        f"does not answer: it is off, or TCP port {address.port} and UDP port {PORT} are blocked. Windows Firewall "
        "and WSL's NAT do that by default: run `swarm-root doctor` on that device"
    )


def unheard(address: Address, beacon: Beacon | None) -> str:
    """It works over TCP, and no broadcast found it."""
    if beacon:
        cause = "the broadcast is blocked (by a guest Wi-Fi, a firewall or a router between the two)"
    else:
        cause = f"UDP port {PORT} is blocked, for broadcasts too (on Windows, by Windows Firewall)"
    return f"works, but is not found by itself, because {cause}: use --workers local,{address}"
