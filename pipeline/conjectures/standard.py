"""The named formulas.

The rules on four variables are Studený's (IEEE Transactions on Information Theory 67(11), 2021), after
Matúš and Šimeček, with the conclusions of I1 to I19 completed to the closure of their premises. Each of
S1 to E5 is an equivalence, whose converse is the same rule with permuted letters. The structures that
they allow are those listed by Boege, Bolt and Studený (arXiv:2402.14053).
"""

import re
from functools import lru_cache

from pipeline.conjectures.formula import Formula
from pipeline.conjectures.parser import parse_formula
from pipeline.errors import InputError, format_suggestion

# Symmetry is omitted, because x ⊥ y | z and y ⊥ x | z are the same statement in a formula.
AXIOMS = {
    "decomposition": "A _|_ B, D | C => A _|_ B | C",
    "weak_union": "A _|_ B, D | C => A _|_ B | C, D",
    "contraction": "A _|_ B | C, D and A _|_ D | C => A _|_ B, D | C",
    "intersection": "A _|_ B | C, D and A _|_ D | C, B => A _|_ B, D | C",
    "composition": "A _|_ B | C and A _|_ D | C => A _|_ B, D | C",
    "weak_transitivity": "A _|_ B | C and A _|_ B | C, d => A _|_ d | C or d _|_ B | C",
    "singleton_transitivity": "a _|_ b | C and a _|_ b | C, d => a _|_ d | C or d _|_ b | C",
}

# A structure on four variables is a semigraphoid, structural or probabilistic
# exactly when it satisfies the rules of that class and of the preceding ones.
SEMIGRAPHOID_RULES = {
    "S1": "a _|_ b and a _|_ c | b => a _|_ b | c and a _|_ c",
    "S2": "a _|_ b | d and a _|_ c | b, d => a _|_ b | c, d and a _|_ c | d",
}
STRUCTURAL_RULES = {
    "E1": "a _|_ b | c and a _|_ c | d and a _|_ d | b => a _|_ b | d and a _|_ c | b and a _|_ d | c",
    "E2": "a _|_ b | c and a _|_ d | b and b _|_ c | d and c _|_ d | a"
    " => a _|_ b | d and a _|_ d | c and b _|_ c | a and c _|_ d | b",
    "E3": "a _|_ b | c, d and a _|_ c and b _|_ d and c _|_ d | a, b"
    " => a _|_ b and a _|_ c | b, d and b _|_ d | a, c and c _|_ d",
    "E4": "a _|_ b and a _|_ b | c, d and c _|_ d | a and c _|_ d | b"
    " => a _|_ b | c and a _|_ b | d and c _|_ d and c _|_ d | a, b",
    "E5": "a _|_ b | c, d and a _|_ d | b and b _|_ c and c _|_ d | a"
    " => a _|_ b | d and a _|_ d | b, c and b _|_ c | a and c _|_ d",
}
PROBABILISTIC_RULES = {
    "I1": "a _|_ b and a _|_ b | c and c _|_ d | a and c _|_ d | b => c _|_ d",
    "I2": "a _|_ b and a _|_ c | d and c _|_ d | a and c _|_ d | b => a _|_ c and c _|_ d",
    "I3": "a _|_ b and a _|_ b | d and a _|_ c | d and c _|_ d | b => a _|_ c",
    "I4": "a _|_ b and a _|_ c | d and a _|_ d | c and c _|_ d | b => a _|_ c and a _|_ d",
    "I5": "a _|_ b and a _|_ c | d and b _|_ d | c and c _|_ d | b => a _|_ c",
    "I6": "a _|_ b and a _|_ c | d and b _|_ c | d and c _|_ d | b => a _|_ c",
    "I7": "a _|_ b and a _|_ b | c and a _|_ c | d and c _|_ d | b => a _|_ c and a _|_ c | b",
    "I8": "a _|_ b | c and a _|_ c | d and b _|_ d | c and c _|_ d | b => a _|_ c | b",
    "I9": "a _|_ b | c and a _|_ b | d and a _|_ c | d and c _|_ d | b => a _|_ c | b",
    "I10": "a _|_ b | c and a _|_ c | d and a _|_ d | c and c _|_ d | b => a _|_ c | b",
    "I11": "a _|_ b | c and a _|_ c | d and c _|_ d | a and c _|_ d | b => a _|_ c | b",
    "I12": "a _|_ b | c and a _|_ c | d and b _|_ c | d and c _|_ d | b => a _|_ c | b",
    "I13": "a _|_ b and a _|_ b | c and a _|_ b | d and c _|_ d | a, b => a _|_ b | c, d",
    "I14": "a _|_ b | c and a _|_ b | d and a _|_ c | d and c _|_ d | a, b => a _|_ b | c, d and a _|_ c | b, d",
    "I15": "a _|_ b and a _|_ b | c and a _|_ c | d and c _|_ d | a, b => a _|_ c | b, d",
    "I16": "a _|_ b | c and a _|_ c | d and b _|_ d | c and c _|_ d | a, b => a _|_ c | b, d",
    "I17": "a _|_ b | c and a _|_ c | d and a _|_ d | c and c _|_ d | a, b => a _|_ c | b, d",
    "I18": "a _|_ b | c and a _|_ c | d and c _|_ d | a and c _|_ d | a, b => a _|_ c | b, d",
    "I19": "a _|_ b | c and a _|_ c | d and b _|_ c | d and c _|_ d | a, b => a _|_ c | b, d and b _|_ c | a, d",
}

NAMED_FORMULAS = AXIOMS | SEMIGRAPHOID_RULES | STRUCTURAL_RULES | PROBABILISTIC_RULES


@lru_cache(maxsize=256)
def read_formula(text: str) -> Formula:
    """Parse `text`, which is a formula or a name in NAMED_FORMULAS.

    >>> print(read_formula("weak union"))
    A _|_ B, D | C => A _|_ B | C, D
    """
    name = re.sub(r"[\s-]+", "_", text.strip())
    if not re.fullmatch(r"\w{2,40}", name) or re.search(r"^._|_.$", name):
        return parse_formula(text)
    for standard_name, formula in NAMED_FORMULAS.items():
        if standard_name.casefold() == name.casefold():
            return parse_formula(formula)
    raise InputError(
        f"{text.strip()!r} is neither a formula, such as 'a _|_ b | C => a _|_ b', "
        f"nor the name of a standard one{format_suggestion(name, NAMED_FORMULAS)}"
    )
