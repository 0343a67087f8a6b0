"""`--with`: a target, as if some requirements were installed into it."""

import os
import re
from dataclasses import replace

from libaudit.errors import UsageError
from libaudit.fetching.base import without_credentials
from libaudit.packages.environment import Environment
from libaudit.packages.requirements import requirement_name
from libaudit.targets.as_if import Transaction, as_if
from libaudit.targets.base import Subject, Wanted
from libaudit.wording import canonical_name, listed

_CONDA_ONLY = re.compile(r"::|^[\w.-]+=[^=]")


def with_additions(subject: Subject, wanted: Wanted) -> Subject:
    before, texts = subject.environment, wanted.selection.additions
    if not before.import_path.sites or before.kind == "library":
        raise UsageError(f"packages cannot be installed into {before.name}: it has no folder for them")
    conda = [text for text in texts if _is_for_conda(text, before)]
    wheels = [
        os.path.abspath(t) if t.endswith(".whl") and os.path.isfile(t) else t for t in texts if t not in conda
    ]
    fetcher = subject.fetcher or wanted.fetcher()
    transaction = Transaction(wheels, conda, skip_source_only=True)
    after = as_if(before, transaction, subject.variables, fetcher, wanted.assumptions.glibc)
    asked = without_credentials(listed(texts, len(texts)))
    added, removed = (listed([d.label for d in ds], len(ds)) for ds in (after.added, after.removed))
    replacing = f", in place of {removed}" if removed else ""
    after.environment.limits.append(
        f"audited as if installed: {added}{replacing}"
        if added
        else f"{asked} changes nothing that was audited"
    )
    additions = " and ".join(filter(None, [subject.additions, asked]))
    return replace(
        subject, environment=after.environment, before=subject.before or before, additions=additions
    )


def _is_for_conda(text: str, environment: Environment) -> bool:
    """What conda installed is conda's to replace."""
    installed = environment.distribution(canonical_name(requirement_name(text) or ""))
    is_file = "@" in text or text.endswith(".whl")
    is_conda_environment = any(distribution.kind == "conda" for distribution in environment.distributions)
    is_its_own = installed is not None and installed.kind == "conda"
    return is_conda_environment and not is_file and (is_its_own or _CONDA_ONLY.search(text) is not None)
