"""`libaudit clear-cache`."""

from libaudit.cli.output import say
from libaudit.errors import LibauditError


def clear_cache() -> None:
    """Remove the results that scan and explain have kept. The caches of uv and conda stay."""
    from libaudit.cache import folder
    from libaudit.files.system import reason_of
    from libaudit.wording import counted, printable

    try:
        count = folder.clear()
    except OSError as error:
        raise LibauditError(f"cannot clear {folder.cache_folder()}: {reason_of(error)}") from error
    say(f"removed {counted(count, 'result')} from {printable(folder.cache_folder())}")
