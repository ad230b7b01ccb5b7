"""Text and numbers in the text mesh formats: OBJ, MTL, OFF, PLY and STL."""

import json
import re

import numpy as np

# Microsoft's C library prints NaN and infinity as 1.#IND00, 1.#QNAN, 1.#INF or, rounded, 1.#J.
_WINDOWS_NAN = re.compile(r"1[.,]#[IQSJR][A-Z]{0,3}\d*(?:e[-+]\d+)?\b")
_REPLACEMENTS = {
    "\r\n": "\n",
    "\r": "\n",
    "\t": " ",
    "\N{NO-BREAK SPACE}": " ",
    "\N{BYTE ORDER MARK}": "",
}


def decode_text(content: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with LF line endings and spaces as separators.

    Other bytes, such as Latin-1 names, become surrogates, so names still match between files.
    Raise ValueError for binary content.
    """
    text = content.decode(json.detect_encoding(content), "surrogateescape")
    text = text.removesuffix("\x1a").removesuffix("\0")  # DOS and C terminators
    if "\0" in text:
        raise ValueError("expected text, but it contains NUL bytes: it is binary or damaged")
    for old, new in _REPLACEMENTS.items():
        if old[0] in text:
            text = text.replace(old, new)
    # This precedes the removal of comments, which would leave the number 1.
    return _WINDOWS_NAN.sub("nan", text) if re.search("#[IQSJR]", text) else text


def remove_comments(text: str) -> str:
    """Remove everything from a `#` to the end of its line."""
    return re.sub("#.*", "", text) if "#" in text else text


def normalise_numbers(text: str) -> str:
    """Rewrite decimal commas and other spellings of numbers as NumPy parses them."""
    if "," in text:
        if "." in text:
            raise ValueError(
                f"its numbers contain both commas and points, as in {_find_token(text, ',')!r} and "
                f"{_find_token(text, '.')!r}, so the decimal mark is ambiguous"
            )
        text = text.replace(",", ".")
    if "(" in text:
        text = re.sub(r"nan\(\w*\)", "nan", text)
    return text.replace("\N{MINUS SIGN}", "-")


def parse_numbers(text: str) -> np.ndarray:
    """Parse whitespace-separated numbers as float64 [N]. Raise ValueError for other tokens."""
    if not text or text.isspace():  # NumPy would return [-1]
        return np.zeros(0)
    normalised = normalise_numbers(text)
    try:
        return np.fromstring(normalised, sep=" ")
    except ValueError:
        number = r"[-+−]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan\S*|inf)"
        token = re.search(rf"(?i)(?<!\S)(?!{number}(?!\S))\S{{1,40}}", text)
        raise ValueError(f"expected a number, got {token[0] if token else ''!r}") from None


def count_tokens(text: str) -> int:
    """Count the whitespace-separated tokens of `text` without allocating them."""
    return int(np.count_nonzero(_mark_token_starts(_encode_ascii(text))))


def find_line_offsets(text: str) -> np.ndarray:
    """Return the index of each non-blank line's first token, then the token count [L + 1]."""
    codes = _encode_ascii(text)
    token_starts = np.flatnonzero(_mark_token_starts(codes))
    line_ends = np.searchsorted(token_starts, np.flatnonzero(codes == ord("\n")))
    offsets = np.r_[0, line_ends, len(token_starts)]
    return offsets[np.diff(offsets, prepend=-1) > 0]


def _encode_ascii(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("ascii", "replace"), np.uint8)


def _mark_token_starts(codes: np.ndarray) -> np.ndarray:
    is_start = codes > ord(" ")
    is_start[1:] &= codes[:-1] <= ord(" ")
    return is_start


def _find_token(text: str, character: str) -> str:
    index = text.index(character)
    before, after = text[max(index - 20, 0) : index + 1], text[index : index + 20]
    return before.split()[-1] + after.split()[0][1:]
