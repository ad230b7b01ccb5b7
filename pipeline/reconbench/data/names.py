"""Names from a user's file system, made fit for HDF5, CSV and captions."""

import re

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def escape_unprintable(text: str) -> str:
    r"""Write control characters, and a file name's bytes that are not UTF-8, as \r or \xe9."""

    def escape(match: re.Match[str]) -> str:
        code_point = ord(match[0])
        if 0xDC80 <= code_point <= 0xDCFF:  # how Python decodes such a byte
            return f"\\x{code_point - 0xDC00:02x}"
        return match[0].encode("unicode_escape").decode()

    return _UNPRINTABLE.sub(escape, text)
