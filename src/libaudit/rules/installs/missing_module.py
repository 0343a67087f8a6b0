"""A module that an application imports, and that is not installed."""

from collections.abc import Iterator

from libaudit.claims import Prints
from libaudit.process.run import Certainty, Run
from libaudit.rules.drafts import Draft, Proposal, severity_of
from libaudit.rules.rule import Rule


def _check(run: Run) -> Iterator[Draft]:
    for request in run.absent:
        yield Draft(
            "import-missing",
            severity_of(request.certainty, error_from=Certainty.REQUIRED),
            f"importing {request.name} fails: no such module is installed",
            (request.name,),
            symptom=f"ModuleNotFoundError: No module named '{request.name}'",
            imports=(request,),
            modules=[request.name],
            terms=[request.name],
            claim=Prints("No module named"),
            # A module's name on an index may be a stranger's package, so no command is offered.
            proposals=[Proposal(f"install the package that provides {request.name}")],
        )


RULE = Rule("import-missing", check=_check, advice="install the package that provides the module")
