"""Mutual TLS 1.3 from the swarm key alone: every device derives the same certificate, and trusts only that."""

import hmac
import secrets
import ssl
import tempfile
from datetime import datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, PrivateFormat

_PRIORITIZE_CHACHA = 1 << 21  # OpenSSL's option: a client that puts ChaCha20 first gets it


class Tls:
    def __init__(self, key: bytes) -> None:
        private = Ed25519PrivateKey.from_private_bytes(hmac.digest(key, b"swarm tls", "sha256"))
        name = x509.Name.from_rfc4514_string("CN=swarm")
        always = datetime(1970, 1, 1), datetime(9999, 12, 31)  # small boards boot without a clock
        signed = x509.CertificateBuilder(name, name, private.public_key(), 1, *always).sign(private, None)
        certificate, password = signed.public_bytes(Encoding.PEM), secrets.token_hex(32).encode()
        sealed = private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, BestAvailableEncryption(password))
        self.client, self.server = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.num_tickets = 0
        self.server.options |= _PRIORITIZE_CHACHA
        with tempfile.TemporaryDirectory() as folder:  # ssl reads keys only from files; the password stays in memory
            chain = Path(folder) / "chain.pem"
            chain.write_bytes(certificate + sealed)
            for context in self.client, self.server:
                context.minimum_version = ssl.TLSVersion.TLSv1_3
                context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
                context.load_verify_locations(cadata=certificate.decode())
                context.load_cert_chain(chain, password=password)
