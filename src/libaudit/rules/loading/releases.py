"""What the rules on missing versions and missing symbols share."""

import os

from libaudit.binaries.records import Binary
from libaudit.changes import Reinstall
from libaudit.rules import remedies
from libaudit.rules.drafts import Proposal, stem_of
from libaudit.rules.failures import Failure
from libaudit.wording import library_stem


def cause_of(failure: Failure, provider: Binary | None) -> tuple[str, ...]:
    """When copies contend for a name, that name is the cause, however many packages suffer."""
    if not (provider and failure.better):
        return failure.victim.key, failure.run.owner(provider).key if provider else ""
    # Two wheels that each bundle a suite, such as Qt, contend for all its names for one reason.
    one, other = (
        {os.path.basename(path) for path in failure.run.environment.files_of(owner)}
        if owner.kind == "wheel"
        else set()
        for owner in map(failure.run.owner, (provider, failure.better))
    )
    suite = (name for name in one & other if name.startswith("lib"))
    return "contended", min([stem_of(provider), *map(library_stem, suite)])


def matching_releases(failure: Failure, provider: Binary) -> list[Proposal]:
    run, owner = failure.run, failure.run.owner(provider)
    if failure.better and failure.culprit:
        proposals = remedies.remove_either(run, [owner])
        if owner.kind == "wheel" and (other := run.owner(failure.better)).kind == "wheel":
            proposals.append(
                Proposal(
                    f"install releases of {owner.name} and {other.name} "
                    f"that bundle the same {stem_of(provider)}"
                )
            )
        return proposals
    if owner is failure.victim:
        if failure.is_as_built:
            return [Proposal(f"install another release of {owner.name}, since this one was built that way")]
        return [Proposal(f"reinstall {owner.name}, whose files do not match", [Reinstall(owner)])]
    what = provider.soname or provider.name if owner.kind == "system" else owner.name
    return [Proposal(f"install the release of {what} that {failure.victim.label} was built for")]
