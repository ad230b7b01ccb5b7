"""Downloads of weights and of ShapeNet, from a mock of the Hugging Face hub on loopback."""

import errno
import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, file_download, hf_hub_url

from reconbench.data import hub as hub_module
from reconbench.data import hub_weights, shapenet_download
from reconbench.data.downloads import cache_folder
from reconbench.errors import UserError
from reconbench.planning.code import sources_of
from reconbench.planning.jobs import Job
from reconbench.records import NoRecord
from reconbench.stages import weights

OLD_COMMIT, NEW_COMMIT = "a" * 40, "b" * 40
CONTENTS = {OLD_COMMIT: bytes(range(256)) * 2048, NEW_COMMIT: b"retrained"}
OLD_SHA256 = hashlib.sha256(CONTENTS[OLD_COMMIT]).hexdigest()
ARCHIVE = "03001627.zip"


class HubHandler(BaseHTTPRequestHandler):
    """Serves `…/resolve/REVISION/FILE` according to `server.state`."""

    def do_HEAD(self):
        self.send_headers()

    def do_GET(self):
        state, body = self.server.state, self.send_headers()
        state.downloads.append((self.headers["Range"], self.headers["Authorization"]))
        if state.byte_budget is not None:
            body, state.byte_budget = body[: state.byte_budget], 0
        self.wfile.write(bytes(len(body)) if state.is_corrupt else body)

    def send_headers(self):
        state, revision = self.server.state, self.path.split("/")[-2]
        state.request_count += 1
        commit = state.main if revision == "main" else revision
        if state.status or commit not in CONTENTS:
            self.send_error(state.status or 404)
            return b""
        offset = int((self.headers["Range"] or "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.send_response(206 if offset else 200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha256(CONTENTS[commit]).hexdigest()}"')
        self.send_header("Content-Length", str(len(CONTENTS[commit]) - offset))
        self.end_headers()
        return CONTENTS[commit][offset:]

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Fail a test before it resolves or connects to any other host, whatever the hub's version."""
    getaddrinfo = socket.getaddrinfo

    def resolve_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"expected a connection to the mock at 127.0.0.1, got {host}")
        return getaddrinfo(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """The state of the mock, which tests change."""
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.state = SimpleNamespace(
            main=OLD_COMMIT,
            status=0,
            is_corrupt=False,
            byte_budget=None,
            request_count=0,
            downloads=[],
        )
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        for module in (constants, file_download):  # older versions read the second one's copy
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        assert hf_hub_url("lab/other", "file").startswith(endpoint), "the mock is not in effect"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("HF_TOKEN", "hf_test")
        # These two sources of a token take precedence over HF_TOKEN, and may contact a server.
        monkeypatch.delenv("HF_OIDC_RESOURCE", raising=False)
        monkeypatch.setattr("huggingface_hub.utils._auth._PROFILE", None, raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(shapenet_download, "CLASSES", {Path(ARCHIVE).stem: "chair"})
        monkeypatch.setitem(hub_weights.PINS, "lab/pinned", (OLD_COMMIT, OLD_SHA256))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.state
        server.shutdown()


@pytest.fixture
def fetch_weights(tmp_path):
    """A function that runs the weights stage and returns its output."""

    def run_stage(name):
        output = tmp_path / "job" / "weights.safetensors"
        job = SimpleNamespace(output=output, folder=output.parent, progress=NoRecord().progress)
        weights.run(job, name)
        return output.read_bytes()

    return run_stage


def enable_offline_mode(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


@pytest.mark.parametrize("name", ["lab/pinned", f"lab/other@{OLD_COMMIT}"])
def test_pinned_weights_ignore_main(hub, fetch_weights, name):
    hub.main = NEW_COMMIT
    assert fetch_weights(name) == CONTENTS[OLD_COMMIT]


def test_explicit_revision_overrides_pin(fetch_weights):
    assert fetch_weights(f"lab/pinned@{NEW_COMMIT}") == CONTENTS[NEW_COMMIT]


def test_unpinned_name_keeps_first_commit(hub, fetch_weights, tmp_path):
    fetch_weights("lab/other")
    hub.main = NEW_COMMIT
    assert fetch_weights("lab/other") == CONTENTS[OLD_COMMIT]
    assert (tmp_path / "job/commit.txt").read_text() == f"{OLD_COMMIT}\n"


@pytest.mark.parametrize("stage", ["weights", "fetch_lpips"])
def test_job_key_covers_pins(stage):
    assert hub_weights.__name__ in sources_of(*Job(stage, "hub", {}).modules)


@pytest.mark.parametrize("name", ["lab/pinned", "lab/other"])
def test_corrupt_weights_are_refused_and_not_cached(hub, fetch_weights, name):
    hub.is_corrupt = True
    with pytest.raises(UserError, match=f"does not have the checksum {OLD_SHA256}"):
        fetch_weights(name)
    assert not list(cache_folder().rglob("*.safetensors"))


def test_damaged_cached_weights_are_downloaded_again(fetch_weights):
    fetch_weights("lab/pinned")
    next(cache_folder().rglob("*.safetensors")).write_bytes(b"damaged")
    assert fetch_weights("lab/pinned") == CONTENTS[OLD_COMMIT]


@pytest.mark.parametrize("name", ["lab/pinned", "lab/other", f"lab/other@{OLD_COMMIT}"])
def test_cached_weights_need_no_network_or_hub_cache(hub, fetch_weights, monkeypatch, name):
    fetch_weights(name)
    hub.request_count = 0
    monkeypatch.setattr(constants, "HF_HUB_CACHE", f"{constants.HF_HUB_CACHE}-of-another-user")
    assert fetch_weights(name) == CONTENTS[OLD_COMMIT]
    assert hub.request_count == 0


def test_weights_in_hub_cache_are_reused_offline(fetch_weights, monkeypatch):
    snapshot = Path(constants.HF_HUB_CACHE, "models--lab--pinned", "snapshots", OLD_COMMIT)
    snapshot.mkdir(parents=True)
    (snapshot / "model.safetensors").write_bytes(CONTENTS[OLD_COMMIT])
    enable_offline_mode(monkeypatch)
    assert fetch_weights("lab/pinned") == CONTENTS[OLD_COMMIT]


@pytest.mark.parametrize("name", ["lab/pinned", "lab/other"])
def test_error_names_offline_mode(hub, fetch_weights, monkeypatch, name):
    enable_offline_mode(monkeypatch)
    with pytest.raises(UserError, match="HF_HUB_OFFLINE"):
        fetch_weights(name)
    assert hub.request_count == 0


@pytest.mark.parametrize("name", ["lab/pinned", "lab/other"])
def test_error_names_server_status(hub, fetch_weights, name):
    hub.status = 503
    with pytest.raises(UserError, match="the server answered 503"):
        fetch_weights(name)


def test_error_names_invalid_repository(fetch_weights):
    with pytest.raises(UserError, match=r"OWNER/NAME@REVISION, got 'weights/of/mine\.pt'"):
        fetch_weights("weights/of/mine.pt")


def test_shapenet_download_resumes_at_interrupted_byte(hub):
    hub.byte_budget = 2**18
    with pytest.raises(UserError, match="cut short"):
        shapenet_download.download()
    assert shapenet_download.missing() == [ARCHIVE]
    hub.byte_budget, hub.downloads = None, []
    shapenet_download.download()
    assert hub.downloads == [(f"bytes={2**18}-", "Bearer hf_test")]
    assert [path.name for path in shapenet_download.folder().iterdir()] == [ARCHIVE]
    assert (shapenet_download.folder() / ARCHIVE).read_bytes() == CONTENTS[OLD_COMMIT]


def test_shapenet_download_discards_unusable_partial_files(hub):
    hub.byte_budget = 2**18
    with pytest.raises(UserError, match="cut short"):
        shapenet_download.download()
    leftover = shapenet_download.folder() / ".cache/huggingface/download/a.1234.incomplete"
    leftover.parent.mkdir(parents=True)
    leftover.write_bytes(b"from hf_hub_download")
    hub.byte_budget, hub.main = None, NEW_COMMIT
    shapenet_download.download()
    files = [path for path in shapenet_download.folder().rglob("*") if path.is_file()]
    assert [path.read_bytes() for path in files] == [CONTENTS[NEW_COMMIT]]


def test_corrupt_shapenet_archive_is_refused(hub):
    hub.is_corrupt = True
    with pytest.raises(UserError, match="checksum"):
        shapenet_download.download()
    assert shapenet_download.missing() == [ARCHIVE]


@pytest.mark.parametrize(("status", "is_denied"), [(401, True), (403, True), (503, False)])
def test_shapenet_error_advises_access_only_if_denied(hub, status, is_denied):
    hub.status = status
    with pytest.raises(UserError, match=f"answered {status}") as raised:
        shapenet_download.download()
    assert ("Ask for access" in str(raised.value)) == is_denied


def test_shapenet_error_names_full_disk(monkeypatch):
    def raise_no_space(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(hub_module, "resume_download", raise_no_space)
    with pytest.raises(UserError, match=r"No space left.*RECONBENCH_CACHE") as raised:
        shapenet_download.download()
    assert "Ask for access" not in str(raised.value)


def test_shapenet_error_names_missing_token(monkeypatch):
    monkeypatch.setattr("huggingface_hub.get_token", lambda: None)
    with pytest.raises(UserError, match=r"there is none.*Ask for access.*dataset=PATH"):
        shapenet_download.download()
