"""On an Arm CPU without AES instructions, such as a Raspberry Pi 4's, ChaCha20 is much faster than AES.

Python cannot order TLS 1.3's ciphers. OpenSSL's configuration file can, if it is named before anything
imports `ssl` or `hashlib`.
"""

import os
import re
from pathlib import Path


def prefer_chacha20_without_aes(cpuinfo: Path = Path("/proc/cpuinfo")) -> None:
    """A configuration that the user named stays."""
    features = re.search(r"^Features\s*:(.*)", cpuinfo.read_text(), re.MULTILINE) if cpuinfo.exists() else None
    if features and "aes" not in features[1].split():  # only Arm has this line
        os.environ.setdefault("OPENSSL_CONF", str(Path(__file__).with_name("chacha20.cnf")))
