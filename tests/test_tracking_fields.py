"""The setting `tracking_uri`, and the validation of run records. MLflow is not imported."""

import json
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from reconbench.errors import BadFileError, UserError
from reconbench.records import read_record
from reconbench.reporting.tracking_uri import escape_password, find_local_store, redact_password

PASSWORDS = ["secret", "se cret", "se@cret", "se/cr#et?", "se:cret", "sécret"]


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        (None, Path("results/mlflow.db")),
        ("results/mlflow.db", Path("results/mlflow.db")),
        ("sqlite:////lab/runs.db", Path("/lab/runs.db")),
        ("file:///lab/my%20runs.db", Path("/lab/my runs.db")),
        ("file:./tracking", Path("tracking/mlflow.db")),
        ("~/runs.db", Path.home() / "runs.db"),
        ("http://127.0.0.1:5000", None),
        ("postgresql+psycopg2://me:secret@127.0.0.1/runs", None),
        ("databricks", None),
    ],
)
def test_find_local_store(uri, expected):
    assert find_local_store(uri) == expected


@pytest.mark.parametrize("uri", ["127.0.0.1:5000", "me:secret@127.0.0.1:5000"])
def test_address_without_scheme_is_refused(uri):
    with pytest.raises(UserError, match=r"scheme such as http://.*127\.0\.0\.1:5000") as raised:
        find_local_store(uri)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("password", PASSWORDS)
def test_escaped_uri_parses_to_same_password_and_host(password):
    parts = urlsplit(escape_password(f"http://me:{password}@127.0.0.1:1/path"))
    assert (unquote(parts.password), parts.hostname, parts.path) == (password, "127.0.0.1", "/path")


def test_at_sign_in_path_is_no_password():
    uri = "http://127.0.0.1:8000/user/me@example.org/mlflow"
    assert escape_password(uri) == redact_password(uri, uri) == uri


@pytest.mark.parametrize("password", PASSWORDS)
def test_password_is_redacted_raw_and_escaped(password):
    uri = f"http://me:{password}@127.0.0.1:1"
    expected = "http://me:***@127.0.0.1:1"
    assert redact_password(f"{uri} {escape_password(uri)}", uri) == f"{expected} {expected}"


def test_query_password_is_redacted():
    uri = "postgresql://127.0.0.1/runs?user=me&password=secret&sslmode=require"
    assert redact_password(uri, uri) == uri.replace("secret", "***")


@pytest.mark.parametrize(
    "event", [[], 3, {}, {"event": "end", "time": 1}, {"event": "metrics", "time": 1, "step": 1}]
)
def test_record_with_malformed_event_is_refused_by_name(tmp_path, event):
    start = {"event": "start", "time": 0, "version": 1, "host": "a", "stage": "b", "name": "c"}
    (path := tmp_path / "job.jsonl").write_text(f"{json.dumps(start)}\n{json.dumps(event)}\n")
    with pytest.raises(BadFileError, match=r"job\.jsonl: damaged"):
        read_record(path)
