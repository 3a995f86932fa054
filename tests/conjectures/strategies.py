"""Hypothesis strategies for formulas."""

from hypothesis import strategies as st

from pipeline.conjectures.formula import TRUE, And, Atom, Formula, Not, Or


@st.composite
def formulas(draw, relations=(None,)):
    """Draw a formula with two to four letters, and perhaps a set K that occurs only after the bar."""
    letters = [draw(st.sampled_from([letter, letter.upper()])) for letter in "abcd"[: draw(st.integers(2, 4))]]

    @st.composite
    def atoms(draw):
        first, second, *rest = draw(st.permutations(letters))
        sides = [[first], [second], [], []]
        for letter in rest:
            sides[draw(st.sampled_from([2, 3, 2, 1, 0]))].append(letter)
        if draw(st.booleans()) and has_optional_set:
            sides[2].append("K")
        return Atom(*map(tuple, sides[:3]), draw(st.sampled_from(relations)))

    def add_connective(operands):
        operand_tuples = st.lists(operands, min_size=2, max_size=3).map(tuple)
        return operand_tuples.map(And) | operand_tuples.map(Or) | operands.map(Not)

    has_optional_set = draw(st.booleans())
    expressions = st.recursive(atoms(), add_connective, max_leaves=4)
    return Formula(draw(expressions | st.just(TRUE)), draw(expressions))
