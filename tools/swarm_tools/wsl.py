"""The Windows Subsystem for Linux."""

import platform
import subprocess


def behind_wsl_nat() -> bool:
    if "microsoft-standard" not in platform.release():
        return False
    try:
        return subprocess.run(["wslinfo", "--networking-mode"], capture_output=True).stdout.strip() != b"mirrored"
    except FileNotFoundError:
        return True  # a WSL 2 that old has no other mode
