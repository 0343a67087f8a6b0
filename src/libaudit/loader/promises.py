"""What may be taken for granted of a Linux machine or an interpreter that cannot be seen."""

import re

# PEP 600's policy for manylinux, and PEP 656's for musllinux.
_PROMISED = re.compile(
    r"(ld-linux[\w-]*|ld64|ld-musl-\w+|libc\.musl-\w+|lib(c|m|mvec|dl|rt|util|nsl|anl|pthread|resolv|gcc_s|atomic"
    r"|stdc\+\+|z|expat|X11|Xext|Xrender|ICE|SM|GL|g(object|thread|lib)-2\.0))\.so(\.\d+)?"
)
_PYTHON_SYMBOL = ("Py", "_Py")


def is_promised(name: str) -> bool:
    return _PROMISED.fullmatch(name) is not None


def is_python_library(name: str) -> bool:
    return name.startswith("libpython3")


def is_python_symbol(name: str) -> bool:
    return name.startswith(_PYTHON_SYMBOL)
