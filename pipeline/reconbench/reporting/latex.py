"""A table as LaTeX that any engine compiles, whatever the names in it hold."""

import re
import unicodedata

MOST_LINES = 25
_SIGNS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "×": r"$\times$",
    "±": r"$\pm$",
    "σ": r"$\sigma$",
    "²": "$^2$",
    "³": "$^3$",
    "−": "$-$",
    "–": "--",
    **{bracket: f"{{{bracket}}}" for bracket in "[]*"},  # or they would be arguments of a \\
    **{character: f"\\{character}" for character in "&%$#_{}"},
}
_LETTERS = dict(zip("ßæÆœŒøØłŁ", ("ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L"), strict=True))
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def latex(cells: list[list[str]], caption: str) -> str:
    """A table too long for a page goes on in further ones, under the same number."""
    header, *lines = (" & ".join(map(escape, line)) + r" \\" for line in cells)
    parts = [r"% Needs \usepackage{booktabs,graphicx}"]
    for first in range(0, len(lines), MOST_LINES):
        parts += [
            r"\begin{table*}" + r"\addtocounter{table}{-1}" * (first > 0),
            r"\centering",
            # Nothing so long belongs in a list of tables.
            rf"\caption[]{{\footnotesize {'Continued.' if first else escape(caption)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * len(cells[0])}}}",
            *(r"\toprule", header, r"\midrule", *lines[first : first + MOST_LINES], r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        ]
    return "\n".join(parts) + "\n"


def escape(text: str) -> str:
    """A character that the default fonts lack is given by its code point."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub(r"-(?=-)|[^-]", lambda found: _character(found[0]), text)


def _character(character: str) -> str:
    parts = unicodedata.normalize("NFD", character)
    letter, mark = parts[0], parts[1:]
    if character == "-":  # before another, with which it would make a dash
        return "-{}"
    if character in _SIGNS or " " <= character <= "~":
        return _SIGNS.get(character, character)
    if character in _LETTERS:
        return rf"{{\{_LETTERS[character]}}}"
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return rf"\{_ACCENTS[mark]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
