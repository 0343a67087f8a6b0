"""A C++ runtime that is older than a library needs."""

from libaudit.changes import Upgrade
from libaudit.loader.records import Fault, LoadedObject
from libaudit.rules import remedies
from libaudit.rules.cxx import visual_cxx
from libaudit.rules.drafts import Draft, Proposal, owner_name
from libaudit.rules.failures import Failure
from libaudit.rules.named_system import lacking_system, too_old_there
from libaudit.rules.rule import Rule
from libaudit.runtimes import cxx
from libaudit.wording import listed


def _diagnose(failure: Failure) -> Draft | None:
    provider = failure.problem.provider
    if (system := lacking_system(failure)) and failure.problem.name.startswith("libstdc++"):
        return too_old_there(failure, system, "cxx-runtime-too-old", ("libstdc++", "system"))
    if failure.problem.fault is Fault.MISSING_VERSION and provider and cxx.is_libstdcxx(provider.binary):
        return _too_old(failure, provider)
    return visual_cxx.diagnose(failure)


def _too_old(failure: Failure, provider: LoadedObject) -> Draft:
    run, lacking = failure.run, failure.problem.lacking
    wanted = [newest for series in ("GLIBCXX_3", "CXXABI_1") if (newest := cxx.newest(lacking, series))] or [
        lacking[0]
    ]
    needs = listed(f"{v} (GCC {release})" if (release := cxx.gcc_release(v)) else v for v in wanted)
    has = cxx.newest(provider.binary.versions, wanted[0])
    owner = run.owner(provider)
    proposals = failure.loader_remedies()
    if owner.kind == "conda":
        proposals.append(Proposal("upgrade the environment's libstdc++", [Upgrade(owner)]))
    elif owner.kind == "wheel":
        proposals += remedies.remove_either(run, [owner])
    elif not failure.better:
        proposals.append(
            Proposal(f"install a newer libstdc++, or a build of {failure.victim.name} made with an older GCC")
        )
    brought = (
        f", which {run.package_of(provider).name} loaded first," if failure.culprit and failure.better else ""
    )
    return failure.draft(
        "cxx-runtime-too-old",
        f"{failure.needer.rpartition('/')[2]} needs {needs}, "
        f"but {owner_name(run, provider)} libstdc++{brought} " + (f"stops at {has}" if has else "lacks it"),
        ("libstdc++", "conda" if owner.kind == "conda" else owner.key),
        evidence=failure.evidence(
            cxx.describe_release(provider.binary), cxx.describe_release(failure.better)
        ),
        proposals=proposals,
    )


RULE = Rule(
    "cxx-runtime-too-old",
    diagnose=_diagnose,
    check=visual_cxx.check,
    advice="update the C++ runtime, or import first the package that brings the newer one",
)
