"""Runs the command line as a user would."""

import os
import subprocess
import sys


def libaudit_command(*arguments, env=None, **options):
    command = [sys.executable, "-m", "libaudit", *map(str, arguments)]
    variables = os.environ | {name: str(value) for name, value in (env or {}).items()}
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120, **options)
