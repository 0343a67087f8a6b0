"""An environment under a root: an unpacked system, or an image."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from libaudit.errors import TargetError, UsageError
from libaudit.files.contents import OnDisk
from libaudit.files.system import FileSystem, is_within
from libaudit.hosts.python.environment import discovery
from libaudit.hosts.python.environment.damage import open_readable
from libaudit.loader.system import host_platform
from libaudit.platforms import changed
from libaudit.results import Gap, GapKind
from libaudit.targets.base import Other, Subject, Wanted, left_out, not_audited
from libaudit.targets.places import open_place
from libaudit.wording import listed

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_IMAGE_SUFFIX = re.compile(r"\.(tar(\.\w+)?|tgz|oci)$", re.IGNORECASE)
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


@dataclass(frozen=True)
class Root:
    files: FileSystem
    variables: Mapping[str, str]
    path: str | None = None
    """None until an environment is chosen."""
    command: tuple[str, ...] = ()
    """What a container of the image would start."""
    limits: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


def accepts(wanted: Wanted) -> bool:
    if wanted.path and _inside_image(wanted.path):
        return True
    return wanted.root is not None and os.path.realpath(wanted.root) != os.sep


def open_target(wanted: Wanted) -> Subject:
    root = open_root(wanted)
    wanted.progress("reading the environment")
    if root.path is None:
        return _open_every_environment(root)
    subject = open_place(root.files, root.path, root.variables, wanted)
    subject.environment.limits += root.limits
    subject.environment.gaps += root.gaps
    return subject


def open_root(wanted: Wanted) -> Root:
    target = wanted.path
    if target and (inside := _inside_image(target)):
        if wanted.root is not None:
            raise UsageError(f"{target} has its own system, so it cannot be audited with --root")
        path, image, target = inside
    else:
        assert wanted.root is not None
        path, image, inner = _inside_image(wanted.root) or (wanted.root, "", None)
        if inner or not (os.path.isdir(path) or _is_image(path)):
            raise TargetError(f"the root {wanted.root} is neither a folder nor an image")
    root = _read_root(path, image, wanted)
    return root if target is None else _with_target(root, path, target)


def _inside_image(target: str) -> tuple[str, str, str | None] | None:
    """`IMAGE`, `IMAGE:NAME` and either with `!/path`, as the three parts."""
    if os.path.lexists(target):
        return (target, "", None) if _is_image(target) or _is_root_folder(target) else None
    for mark in re.finditer("[:!]", target):
        if _is_image(image := target[: mark.start()]):
            wanted, _, inner = target[mark.start() :].removeprefix(":").partition("!")
            return image, wanted, "/" + inner.lstrip("/") if inner.strip("/") else None
    return None


def _is_image(path: str) -> bool:
    if os.path.isdir(path):
        names = ("oci-layout", "repositories")
        return any(os.path.isfile(os.path.join(path, name)) for name in names) or (
            os.path.isfile(os.path.join(path, "index.json")) and os.path.isdir(os.path.join(path, "blobs"))
        )
    try:
        with OnDisk(path).open() as file:
            start = file.read(262)
    except (OSError, ValueError):
        return False
    return start.startswith(_COMPRESSED) or start.endswith(b"ustar") or bool(_IMAGE_SUFFIX.search(path))


def _is_root_folder(path: str) -> bool:
    """An unpacked system, whose `bin/python` must not be audited against this host's libraries."""
    has = [os.path.lexists(os.path.join(path, name)) for name in ("usr/lib", "etc/os-release", "etc/passwd")]
    return has[0] and any(has[1:]) and os.path.realpath(path) != os.sep


def _read_root(root: str, name: str, wanted: Wanted) -> Root:
    files, manifest, gaps = FileSystem(root), None, []
    if _is_image(root):
        from libaudit.files.archives.images import open_image

        image = open_image(root, name, host_platform().machine, wanted.scratch(), wanted.progress)
        files, manifest = image.files, image.manifest
        if image.others:
            reason = (
                f"{os.path.basename(root)} holds other images, which were not audited: "
                f"{listed(image.others, 20)}; pick one as {os.path.basename(root)}:{image.others[0]}"
            )
            gaps.append(not_audited(reason))
    own = {"PATH": _DEFAULT_PATH, "HOME": _home_of(files, manifest.user if manifest else "root")}
    variables = changed(own | (manifest.variables if manifest else {}), wanted.overrides)
    return Root(files, variables, command=manifest.command if manifest else (), gaps=gaps)


def _home_of(files: FileSystem, user: str) -> str:
    name = user.partition(":")[0]
    rows = (line.split(":") for line in (files.read_text(files.locate("/etc/passwd")) or "").splitlines())
    homes = (row[5] for row in rows if len(row) > 5 and name in (row[0], row[2]))
    return next(homes, "/root" if name in ("root", "0") else "/")


def _with_target(place: Root, root: str, target: str) -> Root:
    """The root's own spelling comes first, since `/opt/venv` may well exist on this host too."""
    files, on_host = place.files, os.path.abspath(target)
    real_root = os.path.realpath(root)
    for folder in _lineage(on_host)[::-1]:
        if os.path.realpath(folder) == real_root:
            inner = os.path.relpath(on_host, folder)
            return place if inner == "." else replace(place, path=os.path.join(files.root, inner))
    inside = os.path.join(files.working_folder, files.locate(target))
    is_inside = files.real(inside) is not None or files.is_link(inside)
    if not os.path.lexists(on_host) or (is_inside and (os.path.isabs(target) or not os.path.exists(on_host))):
        return replace(place, path=inside)
    host = FileSystem()
    prefixes = (f for f in _lineage(on_host) if host.entries(f).keys() & {"pyvenv.cfg", "conda-meta"})
    kept = os.path.realpath(next(prefixes, on_host if os.path.isdir(on_host) else os.path.dirname(on_host)))
    if any(is_within(system, kept) for system in ("/usr/bin", "/usr/local/bin", "/usr/lib")):
        raise TargetError(f"{target} is not in {root}, and this host's own would not run with that root")
    real = os.path.join(os.path.realpath(os.path.dirname(on_host)), os.path.basename(on_host))
    return replace(
        place,
        files=FileSystem(files.root, [kept], files.overlay, files.working_folder),
        path=os.path.realpath(on_host) if os.path.isdir(on_host) else real,
        limits=[*place.limits, f"{kept} lies outside the root, and was audited as if mounted into it"],
    )


def _lineage(path: str) -> list[str]:
    """The path, then each folder above it."""
    paths = [path]
    while os.path.dirname(paths[-1]) != paths[-1]:
        paths.append(os.path.dirname(paths[-1]))
    return paths


def _open_every_environment(root: Root) -> Subject:
    """For a root in which the user has named no target."""
    files = root.files
    found = discovery.search(files)
    paths = discovery.in_order_of_use(files, found.environments, root.variables, root.command)
    if not paths and not found.package_folders:
        raise TargetError(
            found.refused[0]
            if found.refused
            else f"there is no Python environment in {files.root.removesuffix('!')}: "
            "looked for pyvenv.cfg, conda-meta, bin/python and installed packages"
        )

    def other(path: str) -> Other:
        inner = path.removeprefix(files.root)
        target = os.path.basename(files.root) + inner if files.root in files.overlay else inner
        return Other(inner, target, lambda: open_readable(files.fork(), path, root.variables))

    first, *rest = paths or found.package_folders
    environment, others = open_readable(files, first, root.variables), [*map(other, rest)]
    environment.limits += root.limits
    environment.gaps += [*root.gaps, *(not_audited(f"not audited: {reason}") for reason in found.refused)]
    environment.gaps += (
        Gap(GapKind.SEARCH, None, folder, f"not searched for environments: {reason}")
        for folder, reason in found.unreadable.items()
    )
    if paths and (strays := [f for f in found.package_folders if f not in environment.import_path.folders]):
        what = "folders of packages that no Python is set to use"
        environment.gaps.append(not_audited(left_out(what, [*map(other, strays)])))
    if others:
        environment.description = f"{environment.path} ({left_out('other environments', others)})"
    return Subject(environment, root.variables, others)
