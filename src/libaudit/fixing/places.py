"""Which folder a target's fixes are recorded in. Nothing is opened, since a fix may have been cut off."""

import os
from collections.abc import Mapping

from libaudit.errors import TargetError
from libaudit.files.system import reason_of
from libaudit.fixing import journal
from libaudit.fixing.lock import LOCK, locked
from libaudit.targets.locks import is_lock_name
from libaudit.targets.naming import default_target
from libaudit.targets.projects import environment_in, environment_of_project


def undo(target: str | None, variables: Mapping[str, str]) -> list[str]:
    """The summaries of the steps that were taken back."""
    path = os.path.abspath(target or ("." if journal.latest(os.getcwd()) else default_target(variables)))
    if not os.path.lexists(path):
        raise TargetError(f"{path} does not exist")
    places = _places_of(path, variables)
    base = next((place for place in places if os.path.isdir(os.path.join(place, journal.FOLDER))), None)
    base = base or next((place for place in places if os.path.exists(os.path.join(place, LOCK))), None)
    if base is not None:
        with locked(base):
            journal.tidy(base)
            if last := journal.latest(base):
                try:
                    last.undo()
                except OSError as error:
                    reason = f"{error.filename}: {reason_of(error)}"
                    raise TargetError(f"the undo stopped, and can be begun again: {reason}") from error
                return list(last.steps)
    raise TargetError(f"{path} has no fix to undo")


def _places_of(path: str, variables: Mapping[str, str]) -> list[str]:
    folder = os.path.dirname(path)
    if os.path.isdir(path):
        places = [environment_of_project(path, variables), path]
    elif is_lock_name(path):
        places = [os.path.dirname(os.path.realpath(path))]
    else:  # an interpreter, a script or a notebook
        places = [folder, os.path.dirname(folder), environment_in(folder, variables)]
    return [os.path.realpath(place) for place in places if place]
