"""Which symbols can be captured, and the packages that could capture each other's."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import filterfalse

from libaudit.binaries.records import Binary
from libaudit.process.contenders import Contender, Group, Profile, Survey
from libaudit.rules.drafts import stem_of
from libaudit.runtimes import allocators, cuda, cxx, mpi, openmp
from libaudit.runtimes.copies import are_alike

_LINKER_NAMES = frozenset({"_init", "_fini", "_edata", "_end", "__bss_start", "main"})
_RUNTIME_PREFIXES = ("Py", "_Py", "__pyx_", "_Unwind_", "__cxa_")
# The compiler's arithmetic, named by its operands' modes. X11's credentials and libffi's descriptions of
# C's types, whose records are public; CPython up to 3.11 has its own of the latter.
_ALIKE_IN_EVERY_COPY = re.compile(
    r"__[a-z]+[sdtxhb][ifc][234]$|__(?:fix|float)[a-z]+[sdtxhb][if]$|X(?:au|dmcp)[A-Z]|ffi_type_"
)
_LLVM_REGISTERS_OPTION, _LLVM_CORE = "_ZN4llvm2cl6Option11addArgumentEv", "_ZN4llvm11LLVMContextC1Ev"


def captured(user: Binary, names: frozenset[str], provider: Binary) -> frozenset[str]:
    """A5: those of the names that no other rule covers and that are not meant to be shared."""
    covered = (
        openmp.identify,
        mpi.identify,
        allocators.identify,
        cuda.identify,
        cxx.is_libstdcxx,
        cxx.leaks_libstdcxx,
        cxx.is_libcxx,
    )
    strong = names - user.symbols.vague - provider.symbols.vague - _LINKER_NAMES
    if not strong or any(identify(provider) for identify in covered):
        return frozenset()
    own = (name for name in strong if not name.startswith(_RUNTIME_PREFIXES) and not cxx.is_standard(name))
    return frozenset(filterfalse(_ALIKE_IN_EVERY_COPY.match, own))


def registers_llvm_twice(user: Binary, names: Collection[str], provider: Binary) -> bool:
    """LLVM's core registers its options as it loads, and a second core that uses the first's table dies."""
    return _LLVM_REGISTERS_OPTION in names and user.defines(_LLVM_CORE) and provider.defines(_LLVM_CORE)


def contending_for_symbols(survey: Survey) -> Iterator[Group]:
    yield from _in_global_scope(survey)
    yield from _in_flat_lookups(survey)


def _in_global_scope(survey: Survey) -> Iterator[Group]:
    """Each import that makes a library global, before each package whose calls it would take."""
    definers = _global_definers(survey)
    contested, tried = frozenset(definers), set()
    for user in survey.contenders if definers else ():
        at_start = {loaded.binary for loaded in user.profile.run.attempts[0].outcome.added}
        taken: dict[Contender, set[str]] = defaultdict(set)
        for binding in user.loaded.bindings:
            if binding.provider not in at_start and binding.provider.soname != "libc.so.6":
                for name in sorted(binding.symbols & contested):
                    for holder in definers[name]:
                        if (
                            holder.profile is not user.profile
                            and holder.loaded.binary is not binding.provider
                        ):
                            taken[holder].add(name)
        for holder, names in taken.items():
            binary, provider = user.loaded.binary, holder.loaded.binary
            crosses = not names.isdisjoint(cxx.EXCEPTION_SYMBOLS)
            is_fatal = registers_llvm_twice(binary, names, provider)
            key = holder.request, user.profile, crosses, is_fatal
            if key not in tried and (crosses or _would_capture(user, frozenset(names), provider)):
                tried.add(key)
                yield holder, user


def _global_definers(survey: Survey) -> dict[str, list[Contender]]:
    definers = defaultdict(list)
    for profile in survey.profiles:
        for loaded in profile.run.process.global_scope:
            if (holder := survey.by_object.get(loaded)) and not cxx.is_libstdcxx(binary := loaded.binary):
                defined = binary.symbols.defined
                for name in captured(binary, defined, binary) | (defined & cxx.EXCEPTION_SYMBOLS):
                    definers[name].append(holder)
    return definers


def _would_capture(user: Contender, names: frozenset[str], provider: Binary) -> bool:
    meant = {binding.provider for binding in user.loaded.bindings if not binding.symbols.isdisjoint(names)}
    return bool(captured(user.loaded.binary, names, provider)) and not any(
        is_twin(b, provider) for b in meant
    )


def is_twin(one: Binary, other: Binary) -> bool:
    return stem_of(one) == stem_of(other) and are_alike(one, other)


def _in_flat_lookups(survey: Survey) -> Iterator[Group]:
    """On macOS nearly every image is global, but only the imports that name no library can go astray."""
    if not any(contender.loaded.binary.platform.system == "macos" for contender in survey.contenders[:1]):
        return
    from libaudit.binaries.macho.binary import MachOBinary
    from libaudit.binaries.macho.symbols import FLAT_LOOKUP

    users: dict[str, dict[Profile, Contender]] = defaultdict(dict)
    for contender in survey.contenders:
        if isinstance(binary := contender.loaded.binary, MachOBinary):
            flat = binary.symbols.imports.get(FLAT_LOOKUP, frozenset())
            for binding in contender.loaded.bindings:
                for name in captured(binary, binding.symbols & flat, binding.provider):
                    users[name].setdefault(contender.profile, contender)
    wanted = frozenset(users)
    pairs: dict[tuple[Profile, Profile], Sequence[Contender]] = {}
    if users:
        for holder in survey.contenders:
            for name in sorted(wanted & holder.loaded.binary.symbols.defined):
                for user in users[name].values():
                    if all(loaded.binary is not holder.loaded.binary for loaded in user.profile.run.objects):
                        pairs.setdefault((holder.profile, user.profile), (holder, user))
    yield from pairs.values()
