"""Packs wheels and container images, and assembles a root that really runs."""

import base64
import gzip
import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

from tests.support.building import Venv
from tests.support.tools import system_file, tool

LINUX_TAG = f"cp38-abi3-linux_{platform.machine()}"


def pack_wheel(folder, name, files, version="1.0", tag=LINUX_TAG, requires=(), method=zipfile.ZIP_DEFLATED):
    """`files` maps each member to its bytes, its text or the path of a file."""
    info = f"{name}-{version}.dist-info"
    contents = {member: _bytes_of(content) for member, content in files.items()}
    requirements = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    contents[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirements}"
    contents[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n"
    rows = [
        f"{member},sha256={_wheel_hash(_bytes_of(data))},{len(data)}\n" for member, data in contents.items()
    ]
    contents[f"{info}/RECORD"] = "".join(rows) + f"{info}/RECORD,,\n"
    path = Path(folder) / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w", method) as archive:
        for member, data in contents.items():
            archive.writestr(zipfile.ZipInfo(member), data, method)
    return path


def _wheel_hash(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def _bytes_of(content):
    if isinstance(content, Path):
        return content.read_bytes()
    return content.encode() if isinstance(content, str) else content


def symlink(target):
    return tarfile.SYMTYPE, target


def hard_link(target):
    return tarfile.LNKTYPE, target


FOLDER, FIFO = (tarfile.DIRTYPE, ""), (tarfile.FIFOTYPE, "")


def tar_of(members):
    """Contents as for a wheel, or a link, FOLDER or FIFO."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                info.type, info.linkname = content
                archive.addfile(info)
            else:
                info.size = len(data := _bytes_of(content))
                archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def tar_of_folder(folder):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.add(folder, ".")
    return buffer.getvalue()


def _digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def _config(layers, architecture, settings):
    rootfs = {"type": "layers", "diff_ids": [_digest(layer) for layer in layers]}
    return json.dumps({"os": "linux", "architecture": architecture, "config": settings, "rootfs": rootfs})


def docker_members(images):
    """What `docker save` wrote before version 25. `images` maps tags to layers and settings."""
    members, rows = {}, []
    for tag, (layers, settings) in images.items():
        config = _config(layers, "amd64", settings).encode()
        names = [f"{_digest(layer)[7:]}/layer.tar" for layer in layers]
        members |= dict(zip(names, layers, strict=True)) | {f"{_digest(config)[7:]}.json": config}
        rows.append({"Config": f"{_digest(config)[7:]}.json", "RepoTags": [tag], "Layers": names})
    return members | {"manifest.json": json.dumps(rows)}


def oci_members(layers, compress=lambda data: gzip.compress(data, 1, mtime=0), **settings):
    """As buildx writes it: an index in the index, with an attestation and a platform that was not pulled."""
    members = {"oci-layout": '{"imageLayoutVersion": "1.0.0"}'}

    def blob(content, **more):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        members["blobs/sha256/" + _digest(data)[7:]] = data
        return {"digest": _digest(data), "size": len(data), **more}

    kind = "application/vnd.oci.image.layer.v1.tar"
    image = {
        "config": blob(_config(layers, "amd64", settings).encode()),
        "layers": [blob(compress(layer), mediaType=kind) for layer in layers],
    }
    attestation = {"config": blob({}), "layers": [blob({"a": 1}, mediaType="application/vnd.in-toto+json")]}
    unpulled = {"digest": _digest(b"other"), "platform": {"architecture": "s390x", "os": "linux"}}
    index = blob({"manifests": [unpulled, blob(attestation), blob(image)]})
    return members | {"index.json": json.dumps({"manifests": [index]})}


def write_image(path, *layers, **settings):
    path.write_bytes(tar_of(docker_members({"app:latest": (layers, settings)})))
    return path


def assemble_root(root):
    """Debian's python3 with what it needs to start, and /lib and /lib64 as absolute links."""
    python = Path(system_file("/usr/bin/python3", "python3"))
    for name in ("lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"/usr/{name}")
    needed = subprocess.run([tool("ldd"), python], capture_output=True, text=True, check=True).stdout
    library = Path("/usr/lib", python.name)
    for file in [python, library / "os.py", *map(Path, re.findall(r"(/\S+) \(", needed))]:
        copy = root / "usr" / str(file).removeprefix("/usr").lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    inside = root / library.relative_to("/")
    shutil.copytree(
        library / "encodings", inside / "encodings", ignore=shutil.ignore_patterns("cp*", "*.pyc")
    )
    (inside / "lib-dynload").mkdir()
    (root / "usr/bin/python3").symlink_to(python.name)
    (root / "etc").mkdir()
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n")
    return root


class RootVenv(Venv):
    """A venv inside an assembled root, which runs under `chroot`."""

    def __init__(self, root, inner):
        self.root, self.inner, self.path = root, inner, root / inner.lstrip("/")
        self.site = self.path / "lib" / (root / "usr/bin/python3").readlink() / "site-packages"
        self.site.mkdir(parents=True)
        (self.path / "bin").mkdir()
        (self.path / "bin/python").symlink_to("/usr/bin/python3")
        (self.path / "pyvenv.cfg").write_text("home = /usr/bin\ninclude-system-site-packages = false\n")

    def run(self, program, **variables):
        command = [tool("unshare"), "-r", f"--root={self.root}", f"{self.inner}/bin/python", "-Bc", program]
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60)
