"""A temporary certificate authority."""

import ssl
import subprocess
from pathlib import Path
from typing import NamedTuple

LOOPBACK = "DNS:localhost,IP:127.0.0.1,IP:::1"


class Identity(NamedTuple):
    certificate: Path
    key: Path


class CertificateAuthority:
    def __init__(self, directory: Path, name: str = "authority") -> None:
        self.directory = directory
        self.name = name
        self.certificate, self._key = self._create(name, name)

    def issue(self, common_name: str, names: str = LOOPBACK) -> Identity:
        """`names` is the subjectAltName."""
        return self._create(
            f"{self.name}-{common_name}",
            common_name,
            *("-CA", self.certificate, "-CAkey", self._key),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-addext", f"subjectAltName={names}"),
        )

    def create_client_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.certificate)
        return context

    def _create(self, stem: str, common_name: str, *options: object) -> Identity:
        identity = Identity(self.directory / f"{stem}.crt", self.directory / f"{stem}.key")
        command = ["openssl", "req", "-x509", "-noenc", "-days", "2", "-subj", f"/CN={common_name}"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-out", identity.certificate, "-keyout", identity.key, *options]
        subprocess.run(command, check=True, capture_output=True)
        return identity
