"""Escape text and format tables for LaTeX. The output needs only pdflatex and the package booktabs."""

from collections.abc import Iterable, Iterator, Sequence

_LOWER_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi"
_UPPER_GREEK = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_GREEK = zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", f"{_LOWER_GREEK} chi psi omega {_UPPER_GREEK}".split(), strict=True)
_MATH_COMMANDS = (
    {letter: f"\\{name}" for letter, name in _GREEK}
    | {"⊥": r"\perp", "⫫": r"\perp\!\!\!\perp", "▷": r"\triangleright", "⊕": r"\oplus", "⊗": r"\otimes"}
    | {"⊖": r"\ominus", "·": r"\cdot", "×": r"\times", "−": "-", "±": r"\pm", "⁄": "/", "∣": r"\mid", "∞": r"\infty"}
    | {"→": r"\rightarrow", "←": r"\leftarrow", "↔": r"\leftrightarrow", "↓": r"\downarrow", "↑": r"\uparrow"}
    | {"⇒": r"\Rightarrow", "⇔": r"\Leftrightarrow", "⟹": r"\Longrightarrow", "⟺": r"\Longleftrightarrow"}
    | {"∅": r"\emptyset", "∩": r"\cap", "∪": r"\cup", "∖": r"\setminus", "∈": r"\in", "∉": r"\notin"}
    | {"⊆": r"\subseteq", "⊇": r"\supseteq", "⊂": r"\subset", "⊃": r"\supset", "⊊": r"\subset", "⊋": r"\supset"}
    | {"≠": r"\neq", "≤": r"\leq", "≥": r"\geq", "≈": r"\approx", "∧": r"\wedge", "∨": r"\vee", "¬": r"\neg"}
    | {superscript: f"^{{{character}}}" for superscript, character in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")}
    | {subscript: f"_{{{character}}}" for subscript, character in zip("₀₁₂₃₄₅₆₇₈₉", "0123456789")}
)
_ESCAPES = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "'": r"\textquotesingle{}", "`": r"\textasciigrave{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": " "}  # a row that starts with [ or * would extend \\
    | {'"': r"\texttt{\char34}", "“": "{``}", "”": "{''}", "…": r"\ldots{}", "–": r"\textendash{}"}
    | {"—": r"\textemdash{}"}
    | {symbol: f"${command}$" for symbol, command in _MATH_COMMANDS.items()}
)


def escape_text(text: str) -> str:
    r"""Escape text so that LaTeX prints it literally.

    >>> print(escape_text("a_1 ⊥ b | ∅ in 5% of “m1 ▷ m2”"))
    a\_1 $\perp$ b \textbar{} $\emptyset$ in 5\% of {``}m1 $\triangleright$ m2{''}
    """
    return text.translate(_ESCAPES).replace("--", "-{}-")


def format_tabular(alignment: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yield the lines of a booktabs table. The cells must be escaped already."""
    yield from (rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", " & ".join(headers) + r" \\", r"\midrule")
    yield from (" & ".join(row) + r" \\" for row in rows)
    yield from (r"\bottomrule", r"\end{tabular}")
