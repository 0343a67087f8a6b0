"""The only code that executes anything: `run` and `--confirm`."""
