"""The errors that callers may want to tell apart."""


class EdgeError(Exception):
    """A failure whose message says what went wrong and what to do about it."""


class InputError(EdgeError, ValueError):
    """An argument, such as a label or a URL, cannot be used."""


class ImageError(InputError):
    """One image cannot be used; others may be fine."""


class EncoderError(EdgeError):
    """The encoder is missing or damaged, or cannot run on the provider that was asked for."""


class StorageError(EdgeError):
    """The home cannot be read or written. What it held before is intact."""


class SyncError(EdgeError):
    """The exchange with the fleet did not finish. Whatever is unsent stays queued."""


class FormatError(EdgeError):
    """A message or a file does not follow its format."""
