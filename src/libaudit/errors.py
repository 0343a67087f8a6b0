"""The errors that a user is meant to see."""


class LibauditError(Exception):
    """The audit could not be done. The message names the cause."""


class TargetError(LibauditError):
    """The target does not exist, or is nothing that can be audited."""


class UsageError(LibauditError):
    """An option or a name does not make sense for this target."""
