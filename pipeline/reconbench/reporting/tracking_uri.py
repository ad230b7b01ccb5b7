"""Interprets the setting `tracking_uri`, and keeps its password out of messages."""

import re
from pathlib import Path
from urllib.parse import quote, unquote, unquote_plus, urlsplit

from reconbench.errors import UserError

STORE = Path("results/mlflow.db")
SQLITE_PREFIX = "sqlite:///"
# Users paste passwords unescaped, so one extends to the last @. Digits and a slash are a port.
_PASSWORD = re.compile(r"^(?:[\w+.-]+://)?+[^:/]*:(?!\d+/)(?P<password>.*)@", re.DOTALL)
_QUERY_PASSWORD = re.compile(r"[?&]\w*(?:password|passwd|pwd|token)=([^&]+)", re.IGNORECASE)


def find_local_store(uri: str | None) -> Path | None:
    """Return the SQLite file that `uri` names, or None if it names a server.

    A path or `file:` URI would select MLflow's file store, which current releases refuse. Here it
    names a SQLite file, or the directory that holds one.
    """
    if not uri:
        return STORE
    if uri.startswith(SQLITE_PREFIX) and "?" not in uri:
        return Path(uri.removeprefix(SQLITE_PREFIX))
    if uri.startswith("file:"):
        uri = unquote(urlsplit(uri).path)
    elif re.match(r"[\w+.-]+://|databricks$", uri):
        return None
    elif re.match(r"[^/]*:", uri):
        raise UserError(
            f"tracking_uri must be a path or start with a scheme such as http://, "
            f"got {redact_password(uri, uri)!r}"
        )
    path = Path(uri).expanduser()
    return path / STORE.name if path.is_dir() or not (path.suffix or path.exists()) else path


def escape_password(uri: str) -> str:
    """Percent-encode the password, so that no parser takes a part of it for the host or path."""
    if not (match := _PASSWORD.match(uri)):
        return uri
    start, end = match.span("password")
    return uri[:start] + quote(unquote(match["password"]), safe="") + uri[end:]


def redact_password(text: str, uri: str | None) -> str:
    """Replace the password of `uri` in `text` with ***, whether it is percent-encoded or not."""
    passwords = _PASSWORD.findall(uri or "") + _QUERY_PASSWORD.findall(uri or "")
    forms = {
        form
        for password in filter(None, passwords)
        for form in (password, unquote(password), unquote_plus(password))
    }
    forms |= {quote(form, safe="") for form in forms}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, "***")
    return text
