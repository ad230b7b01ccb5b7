"""The download, against a two-model library and a server of our own."""

import io
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from helpers import as_trimesh, box
from reconbench.data import furniture
from reconbench.data.downloads import cache_folder
from reconbench.data.sh3f import CATALOGUE, Library
from reconbench.errors import UserError

PROPERTIES = """id#1=Scopia#box
name#1=Caf\xe9 \\u20ac
creator#1=Someone
model#1=/scopia/box/box.obj
width#1=10
height#1=20
depth#1=30
modelRotation#1=0 0 1 0 1 0 -1 0 0
"""


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def library(colour="1 0 0", newline="\n"):
    obj = "mtllib box.mtl\nusemtl a\n" + as_trimesh(box((1, 0, 0), (2, 1, 1))).export(
        file_type="obj"
    )
    files = {"scopia/box/box.obj": obj, "scopia/box/box.mtl": f"newmtl a\nKd {colour}\n"}
    files = {name: text.replace("\n", newline) for name, text in files.items()}
    return zipped({CATALOGUE: PROPERTIES.encode("latin-1"), **files})


def deb():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:xz") as archive:
        member = tarfile.TarInfo("../../escaped.sh3f")
        member.size = len(library())
        archive.addfile(member, io.BytesIO(library()))
    members = {"debian-binary": b"2.0", "data.tar.xz": buffer.getvalue()}
    return b"!<arch>\n" + b"".join(
        f"{name:48}{len(content):<10}`\n".encode() + content + b"\n" * (len(content) % 2)
        for name, content in members.items()
    )


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Stands in for the makers' site, on a machine without apt."""

    class Handler(BaseHTTPRequestHandler):
        status, body, missing, requests = 200, zipped({"a.sh3f": library(newline="\r\n")}), 0, 0

        def do_GET(self):
            Handler.requests += 1
            self.send_response(self.status)
            self.send_header("Content-Length", str(len(self.body) + self.missing))
            self.end_headers()
            self.wfile.write(self.body)

        def log_message(self, *arguments):
            pass

    (tmp_path / "original.sh3f").write_bytes(library())
    row = {"id": "box", "library": "Scopia", "model": "Scopia#box", "role": "seen"}
    row |= {"category": "box", "group": "box"}
    row["content"] = Library(tmp_path / "original.sh3f").content_digest("Scopia#box")
    monkeypatch.setattr(furniture, "_labels", lambda: {"box": row})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(
            furniture, "MAKERS_URL", f"http://127.0.0.1:{http.server_port}/{{library}}"
        )
        yield Handler
        http.shutdown()


def fetch(archive=None):
    return furniture.fetch(archive, lambda share, note: None)


def cached_files():
    return [path for path in cache_folder().rglob("*") if path.suffix != ".lock"]


def test_a_download_is_verified_placed_credited_and_cached(server):
    (credit,) = fetch()
    assert (credit["name"], credit["creator"], credit["licence"]) == (
        "Café €",
        "Someone",
        "CC BY 3.0",
    )
    mesh = furniture.load(furniture.catalogue()[0])
    np.testing.assert_allclose(mesh.bounds, [(0, 0, -60), (10, 20, -30)])
    assert mesh.paint.colours[0].tolist() == [1, 0, 0]
    fetch()
    assert server.requests == 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404}, "404"),
        ({"missing": 100}, "cut short"),
        (
            {"body": zipped({"a.sh3f": library(colour="0 1 0")})},
            "Scopia#box has the wrong checksum",
        ),
        ({"body": b"<html>a mirror list</html>"}, "damaged"),
        ({"body": zipped({"readme.txt": "moved"})}, "Scopia#box of Scopia is missing"),
    ],
)
def test_a_failed_download_says_why_and_leaves_nothing(server, fault, message):
    for name, value in fault.items():
        setattr(server, name, value)
    with pytest.raises(UserError, match=f"(?s){message}.*archive=PATH"):
        fetch()
    assert cached_files() == []


@pytest.mark.parametrize("name", ["copy.deb", "copy.zip", "folder/copy.SH3F"])
def test_the_users_own_copy_works_offline(server, tmp_path, name):
    path = tmp_path / "mine" / name
    path.parent.mkdir(parents=True)
    contents = {".deb": deb(), ".zip": zipped({"../a.sh3f": library()}), ".SH3F": library()}
    path.write_bytes(contents[path.suffix])
    assert len(fetch(tmp_path / "mine" / name.split("/")[0])) == 1
    assert server.requests == 0
    assert [path.name for path in cached_files()] == ["furniture-1.8", "Scopia.sh3f"]


def test_apt_comes_before_the_makers_and_uses_private_lists(server, tmp_path):
    (tmp_path / "package").write_bytes(deb())
    (apt := tmp_path / "bin" / "apt-get").parent.mkdir()
    apt.write_text(
        f'#!/bin/sh\necho "$@" >> "{tmp_path}/calls"\n'
        f'case "$*" in *" download "*) /bin/cp "{tmp_path}/package" a.deb;; *) exit 100;; esac\n'
    )
    apt.chmod(0o755)
    assert len(fetch()) == 1 and server.requests == 0
    update, download = (tmp_path / "calls").read_text().splitlines()
    assert update.endswith("update") and "Dir::State::Lists=" in download


def test_a_damaged_cache_stops_the_run_instead_of_skipping_shapes():
    fetch()
    (cache_folder() / "furniture-1.8" / "Scopia.sh3f").write_bytes(library(colour="0 0 0"))
    furniture._library.cache_clear()
    with pytest.raises(UserError, match=r"Scopia\.sh3f is damaged") as raised:
        furniture.load(furniture.catalogue()[0])
    assert type(raised.value) is UserError
