"""A package index and a conda channel of small packages, in folders and on loopback."""

import base64
import bz2
import gzip
import hashlib
import json
import platform
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.support.packing import tar_of

PASSWORD = "s3cret-word"
SUBDIR = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}[platform.machine()]


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def project_that_tells(name, witness):
    """The files of a project whose build, or any question put to its backend, makes `witness`."""
    backend = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return {
        "pyproject.toml": f'{backend}[project]\nname = "{name}"\ndynamic = ["version", "dependencies"]\n',
        "backend.py": f"open({str(witness)!r}, 'w')\n",
    }


def pack_sdist(folder, name, files):
    members = {f"{name}-1.0/{member}": content for member, content in files.items()}
    (folder / f"{name}-1.0.tar.gz").write_bytes(gzip.compress(tar_of(members)))


def write_index(folder, files):
    """A simple index of the files in another folder beside it."""
    for path in sorted(files.iterdir()):
        page = folder / path.name.partition("-")[0] / "index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        with page.open("a") as links:
            links.write(f'<a href="../../{files.name}/{path.name}#sha256={sha256(path)}">{path.name}</a>\n')


def pack_conda(channel, subdir, name, version, files, depends=(), noarch=None):
    """Adds it to the channel's index too."""
    record = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": subdir}
    record |= {"depends": list(depends)} | ({"noarch": noarch} if noarch else {})
    contents = {member: data.encode() if isinstance(data, str) else data for member, data in files.items()}
    paths = [
        {
            "_path": m,
            "path_type": "hardlink",
            "sha256": hashlib.sha256(d).hexdigest(),
            "size_in_bytes": len(d),
        }
        for m, d in contents.items()
    ]
    contents["info/index.json"] = json.dumps(record)
    contents["info/paths.json"] = json.dumps({"paths_version": 1, "paths": paths})
    path = channel / subdir / f"{name}-{version}-0.tar.bz2"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bz2.compress(tar_of(contents)))
    index = path.with_name("repodata.json")
    listing = (
        json.loads(index.read_text()) if index.exists() else {"info": {"subdir": subdir}, "packages": {}}
    )
    listing["packages"][path.name] = record | {"sha256": sha256(path), "size": path.stat().st_size}
    index.write_text(json.dumps(listing))


class _Handler(SimpleHTTPRequestHandler):
    """Everything is also under /private, for the password, and under /slow, where wheels never come."""

    def send_head(self):
        if self.path.startswith("/private/"):
            if (
                self.headers["Authorization"]
                != "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
            ):
                return self.send_error(401)
            self.path = self.path.removeprefix("/private")
        if self.path.startswith("/slow/"):
            self.path = self.path.removeprefix("/slow")
            if self.path.endswith(".whl"):
                self.server.is_stalling.set()
                self.server.is_ending.wait()
                return None
        return super().send_head()

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.is_stalling, server.is_ending = threading.Event(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server
        finally:
            server.is_ending.set()
            server.shutdown()
