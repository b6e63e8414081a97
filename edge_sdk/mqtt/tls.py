"""The certificates with which a client checks a broker, and proves who it is."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from edge_sdk.base.files import require_regular
from edge_sdk.errors import InputError, Notice

if TYPE_CHECKING:  # It would slow the start of every command that does not sync.
    import ssl


@dataclass(frozen=True)
class TlsFiles:
    """PEM files. Without a CA file, the system's authorities are trusted."""

    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def __bool__(self) -> bool:
        return bool(self.ca_file or self.cert_file or self.key_file)

    def client_context(self) -> "ssl.SSLContext":
        import ssl

        self._check_files()
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise InputError(
                f"{self.ca_file} is not a readable PEM certificate: {error}"
            ) from error
        if self.ca_file:  # Python 3.13 would refuse a CA that was made as Mosquitto's manual says.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.cert_file or self.key_file:
            self._present(context)
        return context

    def server_context(self) -> "ssl.SSLContext":
        import ssl

        self._check_files()
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._present(context)
        return context

    def _check_files(self) -> None:
        for file in filter(None, (self.ca_file, self.cert_file, self.key_file)):
            try:
                require_regular(file)
            except OSError as error:
                raise InputError(f"{file} is not a readable PEM file: {error.strerror}.") from error

    def _present(self, context: "ssl.SSLContext") -> None:
        if self.cert_file is None:
            raise InputError(Notice("lone-key", "A key file needs its certificate.", "Give both."))
        try:
            # An empty password fails on an encrypted key, where none would prompt a service.
            context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise InputError(
                f"{self.cert_file} and {self.key_file or 'the key in it'} are not a PEM "
                f"certificate and its unencrypted key: {error}"
            ) from error
