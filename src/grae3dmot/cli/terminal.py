"""Text in and out, whatever the locale."""

import codecs
import io
import sys


def prepare_streams() -> None:
    """Make every character printable. The C locale says ASCII, but what reads it takes UTF-8."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            if codecs.lookup(stream.encoding).name == "ascii":
                stream.reconfigure(encoding="utf-8", errors="surrogateescape")
            else:
                stream.reconfigure(errors="backslashreplace")


def as_text(argument: str) -> str:
    """Decode an argument that is no path, whose UTF-8 Python leaves undecoded in the C locale."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")
