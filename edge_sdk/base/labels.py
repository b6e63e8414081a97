"""What may name a class or a variant, and how such text is shown."""

import re
import unicodedata

from edge_sdk.errors import InputError

MAX_LABEL_LENGTH = 200

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
# Controls, surrogates and line breaks, and the marks that reverse the text after them.
_UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_DIRECTION_MARKS = set("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def clean_label(text: str, what: str = "label") -> str:
    """Trim and compose (NFC) a label, so that it is spelt one way on every device."""
    if not isinstance(text, str):
        raise InputError(f"A {what} is text, not {type(text).__name__}.")
    label = text.strip()
    if len(label) <= 4 * MAX_LABEL_LENGTH:  # Composing joins at most four characters into one.
        label = unicodedata.normalize("NFC", label)
    if not label:
        raise InputError(f"The {what} is empty.")
    if len(label) > MAX_LABEL_LENGTH:
        raise InputError(
            f"The {what} has {len(label):,} characters; the limit is {MAX_LABEL_LENGTH}."
        )
    if not is_text(label):
        raise InputError(f"The {what} {label!r} holds a NUL, or bytes that are not UTF-8.")
    return label


def is_text(text: str) -> bool:
    return not _NOT_TEXT.search(text)


def printable(text: str) -> str:
    """Escape whatever a terminal would act on instead of showing."""
    return "".join(
        ascii(char)[1:-1]
        if char in _DIRECTION_MARKS or unicodedata.category(char) in _UNSAFE_CATEGORIES
        else char
        for char in text
    )
