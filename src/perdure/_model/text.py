"""Users' text, made harmless for a terminal or a log."""

import re

# The store's messages hold no password, but one that quotes a misplaced argument would.
_PASSWORD = re.compile(r"(//[^\s:/]{0,200}:)\S{0,2000}(?=@)|(password=)[^\s&]+")


def printable(text: str) -> str:
    """It can neither steer a terminal nor forge a line."""
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def without_password(text: str) -> str:
    return _PASSWORD.sub(r"\1\2***", text)
