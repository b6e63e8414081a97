"""Which fleet a home has joined, under what name, and with which certificates."""

import secrets
import shutil
from dataclasses import asdict, dataclass

from edge_sdk.base.files import write_file
from edge_sdk.base.json_files import read_record, write_record
from edge_sdk.errors import InputError
from edge_sdk.mqtt.tls import TlsFiles
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.protocol.topics import check_name
from edge_sdk.store.layout import Home

_ROLES = ("ca_file", "cert_file", "key_file")


@dataclass(frozen=True)
class Membership:
    url: FleetUrl
    name: str
    tls: TlsFiles

    @classmethod
    def load(cls, home: Home) -> "Membership | None":
        record = read_record(home.membership)
        if record is None:
            return None
        kept = record.items("certificates", str)
        files = (home.certificates / f"{role}.pem" if role in kept else None for role in _ROLES)
        name = check_name(record.get("name", str), "device's name")
        return cls(FleetUrl.parse(record.get("url", str)), name, TlsFiles(*files))

    @classmethod
    def choose(
        cls, url: FleetUrl, name: str | None, tls: TlsFiles, present: "Membership | None"
    ) -> "Membership":
        """Check the arguments of a join. What they leave out stays as it is, where that fits."""
        kept = present.name if present and not present.url.username else None
        name = name or url.username or kept or f"device-{secrets.token_hex(4)}"
        check_name(name, "device's name")
        if present and present.has_address_of(url) and url.uses_tls and not tls:
            tls = present.tls
        if tls:
            if not url.uses_tls:
                raise InputError(
                    f"Certificates need an mqtts:// or wss:// URL, not {url.scheme}://."
                )
            tls.client_context()
        return cls(url, name, tls)

    def has_address_of(self, url: FleetUrl) -> bool:
        return (self.url.endpoint, self.url.topics) == (url.endpoint, url.topics)

    def is_like(self, other: "Membership") -> bool:
        """Whether saving the other in its place would change nothing."""
        try:
            alike = self._certificates() == other._certificates()
        except FileNotFoundError:
            return False
        return alike and (self.url, self.name) == (other.url, other.name)

    def save(self, home: Home) -> None:
        """Copy all that a connection needs into the home."""
        certificates, url = self._certificates(), self.url.with_password()
        for role, content in certificates.items():
            write_file(home.certificates / f"{role}.pem", content)
        write_record(home.membership, url=url, name=self.name, certificates=list(certificates))

    @staticmethod
    def delete(home: Home) -> None:
        home.membership.unlink(missing_ok=True)
        shutil.rmtree(home.certificates, ignore_errors=True)

    def _certificates(self) -> dict[str, bytes]:
        return {role: path.read_bytes() for role, path in asdict(self.tls).items() if path}
