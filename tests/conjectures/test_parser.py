import pytest
from hypothesis import given

from pipeline.conjectures.parser import parse_formula
from pipeline.conjectures.standard import NAMED_FORMULAS, read_formula
from pipeline.errors import InputError
from tests.conjectures.strategies import formulas


@given(formulas() | formulas(("separated", "non_interactive")))
def test_a_formula_reads_back_from_its_text(formula):
    assert parse_formula(str(formula)) == formula


@pytest.mark.parametrize(
    "text",
    [
        "not a_|_b|C and(a_|_d)or a_|_b,d=>a_|_b",
        "¬ a ⊥ b ∣ C ∧ a ⫫ d | ∅ ∨ a ⊥⊥ b ∪ d ⇒ a _||_ b |",
        "\ufeffNOT (a _|_ b | C)\r\n\tAND a _|_ d | {}\u00a0OR a _|_ b, d -> a _|_ b\n",
    ],
)
def test_other_spellings_and_the_order_of_the_connectives(text):
    assert str(parse_formula(text)) == "(not a _|_ b | C and a _|_ d) or a _|_ b, d => a _|_ b"


@pytest.mark.parametrize(
    ("marked", "cause"),
    [
        ("»", "expected a statement"),
        ("a _|_ b =>»", "but the formula ends"),
        ("a _|_ b »adn a _|_ c", "expected 'and', 'or', '=>', '<=>' or the end, not 'adn'"),
        ("a _|_ b => a _|_ c »=> b _|_ c", "at most one"),
        ("a _|_ b <=> b _|_ a »=> a _|_ b", "at most one"),
        ("»(a _|_ b or a _|_ c", "never closed"),
        ("a _|_ b»)", "closes nothing"),
        ("(a _|_ b »=> a _|_ c)", "inside parentheses"),
        ("a »| b", "expected ',' or '_|_'"),
        ("a _|_ »| C", "expected a letter"),
        ("a _|_ b | C, »=> a _|_ b", "expected a letter"),
        ("a _|_ b | »a", "twice"),
        ("a _|_ b, »a _|_ c", "between statements"),
        ("A _|_ B »D", "comma"),
        ("A _|_ »BD", "not one letter"),
        ("»X1 _|_ X2", "names no variables"),
        ("»factorises(a _|_ b)", "did you mean 'factorizes'"),
        ("»separated a _|_ b", "in parentheses"),
        ("separated(a _|_ b) => »a _|_ b", "every statement or of none"),
        ("(" * 51 + "»" + "(" * 5000, "nest up to 50"),
    ],
    ids=lambda text: text[:30],
)
def test_error_points_at_the_offending_token(marked, cause):
    with pytest.raises(InputError) as error:
        read_formula(marked.replace("»", ""))
    message, shown, pointer = str(error.value).split("\n")
    assert message.startswith(f"column {marked.index('»') + 1} of the formula") and cause in message
    assert shown[pointer.index("^") :][:10] == marked.split("»")[1][:10]


def test_a_mistyped_name_gets_the_nearest():
    assert read_formula(" Weak-Transitivity ") == parse_formula(NAMED_FORMULAS["weak_transitivity"])
    with pytest.raises(InputError, match="did you mean 'intersection'"):
        read_formula("intersecton")
