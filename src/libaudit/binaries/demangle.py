"""Symbol names as their source spells them. For display, never for binding."""

MAX_MANGLED_LENGTH = 2048


def demangle(symbol: str) -> str:
    if not symbol.startswith(("_Z", "_R", "?")) or len(symbol) > MAX_MANGLED_LENGTH:
        return symbol
    try:
        # It needs libstdc++, which may be the very thing that is broken here.
        import pycxxfilt

        return pycxxfilt.demangle(symbol) or symbol
    except (ImportError, ValueError):
        return symbol
