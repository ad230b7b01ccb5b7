"""Failures that are shown to the user as one message, with no traceback."""


class UserError(Exception):
    """A mistake in a setting, a file or the environment. The message names it."""


class BadFileError(UserError):
    """A file cannot be used."""

    def __init__(self, path: object, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.cause = cause


class UnreadableFileError(BadFileError):
    """An I/O error, which says nothing about the file's content and may not recur."""


class InvalidJsonError(BadFileError, ValueError):
    """A JSON file that reconbench wrote can no longer be parsed."""


def check_version(path: object, kind: str, found: object, supported: int) -> None:
    """Refuse stored data in a format that this release does not know."""
    if found is None:
        raise BadFileError(path, f"not a reconbench {kind}")
    if str(found) != str(supported):
        raise BadFileError(
            path, f"{kind} format {found}, but this release reads {supported}; upgrade reconbench"
        )
