"""A checked certificate as numbered steps that a reader can follow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction

from pipeline.certificates.facts import PROJECTIONS, Fact, Variables
from pipeline.certificates.rules import Inference, compute_commonality_exponents, replay_chase
from pipeline.certificates.schema import Certificate, StepRecord
from pipeline.conjectures.formula import Formula
from pipeline.utils.latex import escape_text

_CITED_SOURCE = "M. Studený, IEEE Transactions on Information Theory 67(11), 2021"
_REASONS = {
    "implication": "by the implication between the two relations",
    "projection": "by the meaning of that statement for the random focal set S",
    "factorization": "because a rectangular statement factorizes if its two projections are independent",
    "entropy": "by Shannon's inequalities",
    "chase": "by the chase",
    "commonality": "by multiplying the identities",
    "copy": "by composing the model with its copy",
    "citation": "by a published theorem",
}
_NOTES = {
    "projection": "S is a focal set drawn with its mass as probability, and S[ab] is its projection on a and b.",
    "commonality": "support(x ⊥ y | z) says that Q(x, y, z) is positive wherever Q(x, z) and Q(y, z) are.",
    "citation": f"This proof cites a published theorem about probability, and does not prove it: {_CITED_SOURCE}.",
}


def describe_proof_restriction(formula: Formula) -> str | None:
    """Describe the models that a proof of `formula` is restricted to, or return None if it is not restricted.

    What separation implies depends on the rule of a generating sequence, and the proof rules assume `composition`.
    """
    if "separated" in formula.relations and not {"separated", "independent"}.issuperset(formula.relations):
        return "generating sequences under the rule composition"
    return None


def iter_steps(certificate: Certificate) -> Iterator[StepRecord]:
    return (step for lemma in certificate.lemmas for step in lemma.steps)


def iter_proof_lines(certificate: Certificate) -> Iterator[str]:
    """Yield the lemmas, step by step. A statement shows its relation if that differs from the certificate's."""
    writer = _ProofWriter(certificate.relation)
    if len(certificate.lemmas) == 1:
        yield from writer.iter_step_lines(certificate.lemmas[0].steps)
    else:
        for number, lemma in enumerate(certificate.lemmas, 1):
            yield f"Lemma {number}."
            yield from _indent_lines(writer.iter_step_lines(lemma.steps))
        yield f"The formula follows{' from these lemmas' if certificate.lemmas else ''} by propositional logic."
    steps = list(iter_steps(certificate))
    yield from (note for rule, note in _NOTES.items() if any(step.rule == rule for step in steps))
    if any(step.rule in ("entropy", "citation") and step.statement.relation == "separated" for step in steps):
        yield "Theorems about probability apply to separation, because every DAG has a faithful distribution."


def format_latex(lines: Iterable[str]) -> str:
    """Return a LaTeX fragment with one paragraph for each line, indented as the line is."""
    paragraphs = []
    for line in lines:
        indentation = (len(line) - len(line.lstrip())) // 2
        text = escape_text(line.strip().replace("_|_", "⊥").replace("<=>", "⇔").replace("=>", "⇒"))
        paragraphs.append(rf"\noindent\hangindent={indentation + 2}em\hspace*{{{indentation}em}}{text}\par")
    return "\n".join([r"\begingroup\raggedright", *paragraphs, r"\endgroup", ""])


def _indent_lines(lines: Iterable[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)


def _format_variables(variables: Iterable[str], relation: str) -> str:
    return ", ".join(f"S[{name}]" if relation == PROJECTIONS else name for name in sorted(variables))


def _format_information(fact: Fact) -> str:
    x, y, z = (_format_variables(part, fact.relation) for part in (fact.x, fact.y, fact.z))
    condition = f" | {z}" if z else ""
    return f"H({x}{condition})" if x == y else f"I({x}; {y}{condition})"


def _format_sum(terms: Iterable[tuple[Fraction, Fact]]) -> str:
    text = ""
    for multiplier, fact in terms:
        factor = "" if abs(multiplier) == 1 else f"{abs(multiplier)}·"
        text += f" {'+' if multiplier > 0 else '−'} {factor}{_format_information(fact)}"
    return text.removeprefix(" +").strip() or "0"


class _ProofWriter:
    def __init__(self, relation: str | None) -> None:
        self.relation = relation
        self.detail_writers: dict[str, Callable[[Inference], Iterable[str]]] = {
            "entropy": self.iter_entropy_lines,
            "citation": self.iter_citation_lines,
            "chase": self.iter_chase_lines,
            "commonality": self.iter_commonality_lines,
            "copy": self.iter_copy_lines,
        }

    def format_fact(self, fact: Fact) -> str:
        if fact.relation == PROJECTIONS:
            return f"{_format_information(fact)} = 0"
        x, y, z = (_format_variables(part, fact.relation) for part in (fact.x, fact.y, fact.z))
        text = f"{x} ⊥ {y} | {z}" if z else f"{x} ⊥ {y}"
        return text if fact.relation == self.relation else f"{fact.relation}({text})"

    def iter_step_lines(self, steps: Sequence[StepRecord], premise_text: str = "premise") -> Iterator[str]:
        facts = [step.statement.to_fact() for step in steps]
        for number, (step, fact) in enumerate(zip(steps, facts), 1):
            text = self.format_fact(fact)
            if step.alternative:
                text += f" or {self.format_fact(step.alternative.to_fact())}"
            source = f"from {', '.join(map(str, step.uses))} " if step.uses else ""
            reason = _REASONS.get(step.rule, f"by {step.rule.replace('_', ' ')}")
            yield f"{number}. {text}  ({premise_text if step.rule == 'premise' else source + reason})"
            if step.rule in self.detail_writers:
                inference = Inference(step, fact, [facts[use - 1] for use in step.uses])
                yield from _indent_lines(self.detail_writers[step.rule](inference))

    def iter_entropy_lines(self, inference: Inference) -> Iterator[str]:
        terms = [(Fraction(term.multiplier), term.statement.to_fact()) for term in inference.step.inequalities]
        yield _format_sum([(Fraction(1), inference.conclusion), *terms])
        yield f"= {_format_sum(zip(inference.step.parse_multipliers(), inference.uses))}"
        yield "Expanding both sides into entropies shows that they are equal."
        yield "Each term on the right is 0, and no term on the left is negative."

    def iter_citation_lines(self, inference: Inference) -> Iterator[str]:
        step, relation = inference.step, inference.conclusion.relation
        roles = ", ".join(f"{role} := {_format_variables(names, relation)}" for role, names in step.roles.items())
        condition = f", all given {_format_variables(step.given, relation)}" if step.given else ""
        yield f"This is the rule {step.theorem} with {roles}{condition}."

    def iter_chase_lines(self, inference: Inference) -> Iterator[str]:
        rows = replay_chase(inference) or []
        reasons = ["any row", "any row that agrees with row 1 on the conditioning set"]
        for record in inference.step.rows:
            _, x, y, _ = inference.uses[record.use - 1]
            reasons.append(
                f"by step {inference.step.uses[record.use - 1]}, "
                f"with {', '.join(sorted(x))} from row {record.left} and {', '.join(sorted(y))} from row {record.right}"
            )
        for number, (row, reason) in enumerate(zip(rows, reasons), 1):
            yield f"row {number}: {' '.join(f'{name}{symbol}' for name, symbol in row.items())}  ({reason})"
        yield "The last row has one side of the statement from row 1 and the other from row 2."

    def iter_commonality_lines(self, inference: Inference) -> Iterator[str]:
        def format_commonality(scope: Variables, exponent: Fraction) -> str:
            return f"Q({', '.join(sorted(scope))})" + ("" if exponent == 1 else f"^({exponent})")

        exponents = sorted(
            compute_commonality_exponents(inference).items(), key=lambda item: (-item[1], sorted(item[0]))
        )
        factors = " · ".join(format_commonality(scope, exponent) for scope, exponent in exponents)
        yield f"{format_commonality(inference.conclusion.variables, Fraction(1))} = {factors}, wherever it is positive."
        yield "No factor involves both sides of the statement."

    def iter_copy_lines(self, inference: Inference) -> Iterator[str]:
        yield f"The copy shares {', '.join(inference.step.given) or 'nothing'}. Its other letters have a prime."
        yield from self.iter_step_lines(inference.step.steps, "holds in the composed model")
