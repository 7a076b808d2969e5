"""Results as LaTeX that needs no package."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lyakit.results.summary import FROM_EW, as_limit, rounded
from lyakit.results.symbols import UNITS, symbol

NUMBERS = "p16", "p50", "p84", "limit"
GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
CAPITAL_GREEK = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
IN_MATHS = {
    **dict(zip("αβγδεζηθικλμνξπρςστυφχψω", GREEK.split(), strict=True)),
    **dict(zip("ΓΔΘΛΞΠΣΦΨΩ", CAPITAL_GREEK.split(), strict=True)),
    **{"±": "pm", "\N{MULTIPLICATION SIGN}": "times", "≈": "approx", "≤": "leq", "≥": "geq"},
}
IN_TEXT = {
    **{"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "|": "textbar"},
    **{"<": "textless", ">": "textgreater", "\N{EN DASH}": "textendash", "—": "textemdash"},
    **{"ß": "ss", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "æ": "ae", "Æ": "AE"},
}
SPELT_OUT = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: rf"\{command}{{}}" for sign, command in IN_TEXT.items()},
    **{sign: rf"$\{command}$" for sign, command in IN_MATHS.items()},
    "−": "$-$",
    "°": r"$^\circ$",
    '"': "$''$",
    "\N{PRIME}": "$'$",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{HYPHEN}": "-",
}
ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
"""The command for each of Unicode's combining marks."""
NOTES = {
    r"\$[<>][^$]*\$(?!\$\^\\ast)": r"Limits are at 95\%.",
    r"\^\\ast": r"$^\ast$Not detected: a $3\sigma$ limit.",
    r"\^\\dagger": r"$^\dagger$Not measured: the prior, or the value that was supplied.",
    r"\^\\ddagger": r"$^\ddagger$In brackets, the model's redshift, where the line disagrees.",
    r"\^\\S": r"$^\S$From the equivalent width alone, by an empirical relation.",
}
"""Each is printed if a cell matches its pattern."""
BETWEEN = "\\par\\bigskip\\noindent\n"
"""What separates the parts of a table that is too large for one page."""
POINTS = {
    **dict.fromkeys(".,:'()[]il ", 3.3),
    **dict.fromkeys("MWm@<>", 9.0),
    **dict.fromkeys("0123456789", 4.3),
    "s": 3.7,
}
"""At 8 pt, the widths of some characters. A digit of an error is as wide as an s."""
ONE_DIGIT = str.maketrans("123456789", "0" * 9)


def printable(plain: str) -> str:
    """A user's words on one line. A letter that pdfLaTeX cannot set becomes its Unicode number, so
    that names still differ."""
    words = unicodedata.normalize("NFKC", " ".join(str(plain).split()))
    return re.sub("[^ -~]", lambda m: m[0] if _letter(m[0]) else f"[{ord(m[0]):04X}]", words)


def text(plain: str) -> str:
    """A user's words, which stay words."""
    words = re.sub(r"[^\w .+-]|[^ -~]|_", lambda m: _letter(m[0]), printable(plain))
    return re.sub("-(?=-)", "-{}", words)  # Two hyphens would become a dash.


def _letter(letter: str) -> str:
    """Its LaTeX, or nothing if it has none."""
    if letter in SPELT_OUT or " " <= letter <= "~":
        return SPELT_OUT.get(letter, letter)
    parts = unicodedata.normalize("NFD", letter)
    if parts[0].isascii() and parts[1:] in ACCENTS:
        return rf"\{ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return ""


def heading(name: str) -> str:
    return symbol(name) or text(name)


def unit(name: str) -> str:
    if name in UNITS:
        return UNITS[name].replace(" ", r"\,").replace("Å", r"\AA{}")
    if not (ratio := re.fullmatch(r"(.+)/(?:([A-Za-z]+)|\((.+)\))", name)):
        return text(name)
    per = unit(ratio[2]) if ratio[2] else f"({unit(ratio[3])})"
    return (rf"{unit(ratio[1])}\," if ratio[1] != "1" else "") + per + "$^{-1}$"


def common_power(entries: Iterable[Mapping[str, Any]]) -> int:
    """The power of ten to take out of these entries of `to_dict()["parameters"]`; 0 for none."""
    sizes = sorted(map(_size, filter(None, map(_numbers, entries))))
    return _power(sizes[len(sizes) // 2]) if sizes else 0


def _numbers(entry: Mapping[str, Any], scale: float = 1.0) -> dict[str, float]:
    return {key: entry[key] / scale for key in NUMBERS if math.isfinite(entry.get(key, math.nan))}


def _size(numbers: Mapping[str, float]) -> float:
    return abs(numbers["limit"]) if "limit" in numbers else max(map(abs, numbers.values()))


def _power(size: float) -> int:
    return 0 if size == 0 or 1e-4 < size < 1e5 else math.floor(math.log10(size))


def number(entry: Mapping[str, Any], common: int = 0) -> str:
    """An entry's median with its 68% interval, or its limit, over the `common` power of ten."""
    numbers = _numbers(entry, 10.0**common)
    if not numbers.keys() >= {"p16", "p50", "p84"}:
        return "--"
    if power := _power(_size(numbers)):
        numbers = _numbers(numbers, 10.0**power)
    middle, below, above = rounded(numbers)
    limit = as_limit({**entry, **numbers}) if "limit" in numbers else ""
    value = limit or (f"{middle}_{{{below}}}^{{{above}}}" if below else middle)
    return rf"${value} \times 10^{{{power}}}$" if power else f"${value}$"


def cell(entry: Mapping[str, Any], common: int = 0) -> str:
    """The `number`, marked if it is not a measurement or a 95% limit."""
    marks = r"$^\dagger$" * (entry.get("constraint") == "prior")
    marks += r"$^\ast$" * (entry.get("confidence") == "3σ") + r"$^\S$" * bool(entry.get(FROM_EW))
    return number(entry, common) + marks


def widest(cells: Iterable[str]) -> float:
    """The points that the widest of these cells takes at 8 pt, or somewhat more."""
    return max(map(_width, set("\n".join(cells).translate(ONE_DIGIT).split("\n"))))


def _width(cell: str) -> float:
    # Of two errors, one lies over the other.
    errors = r"_\{-([^}]*)\}\^\{\+([^}]*)\}"
    shown = re.sub(errors, lambda both: "+" + max(both.groups(), key=len).replace("0", "s"), cell)
    for command, letters in {r"\mathrm": "", r"\log": "log", r"\,": " ", r"\times": "XX"}.items():
        shown = shown.replace(command, letters)
    shown = re.sub(r"[${}_^]", "", re.sub(r"\\([A-Za-z]+|.)", "X", shown))
    return sum(POINTS.get(letter, 4.7 if letter.islower() else 6.7) for letter in shown)


def tabular(
    columns: str,
    head: Sequence[Sequence[str]],
    body: Sequence[Sequence[str]],
    most_rows: int = 36,
    key: Sequence[str] = (),
) -> str:
    """Rows of LaTeX cells in these `columns`, such as "lcl", with the notes that they need and the
    lines of any `key`. A row of one cell spans them all. Another table begins after `most_rows`.
    """

    def lines(rows: Iterable[Sequence[str]]) -> str:
        # The braces keep a name that starts with [ or * from being read as an option of \\.
        span = rf"\multicolumn{{{len(columns)}}}{{l}}"
        texts = ("{}" + " & ".join(row) if row[1:] else f"{span}{{{row[0]}}}" for row in rows)
        return "".join(f"{line} \\\\\n" for line in texts)

    tables = []
    for start in range(0, len(body) or 1, most_rows):
        rows = body[start : start + most_rows]
        every = " ".join(cell for row in rows for cell in row[1:])
        notes = [note for mark, note in NOTES.items() if re.search(mark, every)]
        parts = "", lines(head), lines(rows), lines([note] for note in (*notes, *key))
        ruled = "\\hline\n".join(parts)
        tables.append(f"\\begin{{tabular}}{{{columns}}}\n{ruled}\\end{{tabular}}\n")
    return BETWEEN.join(tables)
