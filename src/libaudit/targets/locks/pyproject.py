"""A `pyproject.toml` as the target."""

import os

from libaudit.errors import TargetError
from libaudit.fetching.base import Destination, Fetcher
from libaudit.targets.locks.base import Plan, Source, Table
from libaudit.targets.locks.project_tables import ProjectTables
from libaudit.targets.locks.wishes import Wishes
from libaudit.targets.selection import Selection


class Pyproject(Source):
    is_lock = False

    def __init__(self, path: str, selection: Selection, table: Table) -> None:
        super().__init__(path, selection)
        self._project = ProjectTables(table)
        if self._project.is_dynamic:
            raise TargetError(
                f"{path} does not list its dependencies, and libaudit runs no build to learn them; "
                f"give a lock or requirements file of {os.path.basename(self.folder)} instead"
            )
        self.check_choices(self._project.extras, self._project.groups)
        self.requires_python = self._project.requires_python

    def plan(self, destination: Destination, fetcher: Fetcher) -> Plan:
        wishes, groups = Wishes(self.folder, destination), self.groups(self._project.default_groups)
        wishes.add_project(self.folder, self.selection.extras, groups, table=self._project.table)
        return wishes.finish(fetcher)
