import copy
import json
from functools import cache
from itertools import combinations

import pytest

import pipeline
from pipeline.certificates.checker import InvalidProof, check_certificate, parse_certificate
from pipeline.certificates.facts import make_fact
from pipeline.certificates.rendering import iter_proof_lines
from pipeline.certificates.rules import RULES
from pipeline.conjectures.formula import RELATIONS
from pipeline.prover.graph_model import GraphModel

# Together these proofs use every rule. None of their premises is redundant.
EXAMPLES = {
    "axioms": ("a _|_ b, e | c and a _|_ d | b, c => a _|_ b | c, d", "independent"),
    "entropy": ("a _|_ b | c and a _|_ c | d and a _|_ d | b => a _|_ c | b", "independent"),
    "citation": ("I1", "independent"),
    "chase": ("a _|_ b | c and a _|_ b | d and c _|_ d | a, b => a _|_ b | c, d", "rectangular"),
    "projections": ("a _|_ b | c and a _|_ c | d and a _|_ d | b => a _|_ c | b", "factorizes"),
    "commonality": ("I13", "non_interactive"),
    "copy": ("a _|_ b | c and a _|_ c | b and b _|_ c | d and b _|_ d | a => b _|_ d | c", "factorizes"),
    "composition": ("a _|_ b | c and a _|_ d | c => a _|_ b, d | c", "separated"),
    "intersection": ("a _|_ b | c, d and a _|_ d | b, c => a _|_ b, d | c", "separated"),
    "weak_transitivity": ("a _|_ b | c and a _|_ b | c, d => a _|_ d | c or d _|_ b | c", "separated"),
    "chordality": ("a _|_ b | c, d and c _|_ d | a, b => a _|_ b | c or a _|_ b | d", "separated"),
}


@cache
def load_example(name):
    formula, relation = EXAMPLES[name]
    return json.loads(pipeline.decide_formula(formula, relation, timeout=300)[relation].certificate)


def check_document(document):
    check_certificate(parse_certificate(json.dumps(document)))


def iter_replacements(key, value):
    """Yield other values for one JSON value."""
    if key == "relation":
        yield from (relation for relation in (*RELATIONS, None) if relation != value)
    elif key == "rule":
        yield from (rule for rule in (*RULES, "copy", "premise") if rule != value)
    elif key == "theorem":
        yield from ("I2", "E1", "intersection")
    elif key == "formula":
        yield value.split(" and ", 1)[1]
        yield value.split("=>")[0] + "=> a _|_ b, c, d"
    elif key in ("multiplier", "multipliers") and isinstance(value, str):
        yield from ("0", "7/2", f"-{value}".replace("--", ""), "1/0", "1e0")
    elif isinstance(value, str):
        yield from ("z", "")
    elif isinstance(value, int):
        yield from (0, -1, value + 1, 1000)
    elif isinstance(value, list):
        yield from (value[:index] + value[index + 1 :] for index in range(len(value)))
    elif isinstance(value, dict):
        yield from ({name: item for name, item in value.items() if name != removed} for removed in value)


def iter_alterations(node, key=None):
    """Yield copies of a JSON document that each differ from it in one value."""
    yield from iter_replacements(key, node)
    if isinstance(node, dict | list):
        for index, child in node.items() if isinstance(node, dict) else enumerate(node):
            for replacement in iter_alterations(child, key if isinstance(node, list) else index):
                altered = copy.copy(node)
                altered[index] = replacement
                yield altered


def test_examples_use_every_rule():
    rules = {step["rule"] for name in EXAMPLES for lemma in load_example(name)["lemmas"] for step in lemma["steps"]}
    assert rules == {*RULES, "copy", "premise"}


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_alteration_is_rejected(name):
    document = load_example(name)
    check_document(document)
    accepted = []
    for altered in iter_alterations(document):
        try:
            check_document(altered)
        except InvalidProof:
            continue
        accepted.append(altered)
    assert accepted == []


@pytest.mark.parametrize("name", EXAMPLES)
def test_text_numbers_every_step(name):
    certificate = parse_certificate(json.dumps(load_example(name)))
    numbered_lines = [line for line in iter_proof_lines(certificate) if line[0].isdigit()]
    assert len(numbered_lines) == len(certificate.lemmas[0].steps)


@pytest.mark.parametrize(
    ("name", "other_relation"),
    [
        ("citation", "factorizes"),
        ("entropy", "non_interactive"),
        ("chase", "independent"),
        ("chase", "factorizes"),
        ("commonality", "factorizes"),
        ("composition", "independent"),
        ("intersection", "independent"),
        ("weak_transitivity", "independent"),
        ("chordality", "independent"),
    ],
)
def test_rule_is_rejected_for_relation_where_it_is_unsound(name, other_relation):
    text = json.dumps(load_example(name)).replace(EXAMPLES[name][1], other_relation)
    with pytest.raises(InvalidProof, match=r"relation|does not follow"):
        check_certificate(parse_certificate(text))


def test_weak_transitivity_is_rejected_for_set_letter():
    text = json.dumps(load_example("weak_transitivity")).replace('"d"', '"D"').replace(" d ", " D ")
    with pytest.raises(InvalidProof, match="does not follow"):
        check_certificate(parse_certificate(text))


def test_copy_of_non_interactivity_cannot_divide_by_irregular_scope():
    text = json.dumps(load_example("copy"))
    check_certificate(parse_certificate(text.replace("factorizes", "rectangular")))
    with pytest.raises(InvalidProof, match="by the rule 'copy'"):
        check_certificate(parse_certificate(text.replace("factorizes", "non_interactive")))


def test_chordality_holds_in_all_dags_on_five_nodes():
    pairs = list(combinations("abcde", 2))
    for bits in range(2 ** len(pairs)):
        graph = GraphModel({n: n for n in "abcde"}, frozenset(p for i, p in enumerate(pairs) if bits >> i & 1))
        for a, b in pairs:
            for c, d in combinations(set("abcde") - {a, b}, 2):
                if {(a, b), (c, d), (d, c)}.isdisjoint(graph.edges):
                    premises = make_fact("", a, b, c + d), make_fact("", c, d, a + b)
                    if all(map(graph.satisfies, premises)):
                        assert graph.satisfies(make_fact("", a, b, c)) or graph.satisfies(make_fact("", a, b, d))


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"certificate": 2}', "[" * 10_000, b"\xff"])
def test_malformed_text_is_rejected(text):
    with pytest.raises(InvalidProof, match="not a certificate"):
        parse_certificate(text)
