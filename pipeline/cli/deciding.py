"""The commands that prove or refute a formula, and check a proof."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from pipeline.cli.arguments import Force, JsonLines, Limit
from pipeline.utils import limits

app = Typer()


@app.command("decide")
def decide_formula(
    formula: Annotated[str, Argument(metavar="FORMULA", help="Such as 'a _|_ b | C => a _|_ b', or a standard name.")],
    relation: Annotated[str | None, Option(metavar="NAME", help="Decide it for this relation only.")] = None,
    timeout: Annotated[float, Option(metavar="SECONDS", help="The time limit for all relations together.")] = 10,
    output_directory: Annotated[
        Path | None, Option("--to", metavar="DIRECTORY", help="Write certificates, counterexamples and LaTeX here.")
    ] = None,
    force: Force = False,
    as_json: JsonLines = False,
    limit: Limit = limits.DEFAULT_MEGABYTES,
) -> None:
    """Prove or refute a formula for all finite models.

    `separated` is separation in a DAG. A formula that combines it with a belief relation is decided for generating
    sequences under the rule `composition`.
    """
    from pipeline.conjectures.standard import read_formula
    from pipeline.prover import decide
    from pipeline.prover.decision import validate_output_files

    parsed = read_formula(formula)
    for name in decide.list_relations(parsed, relation):
        if output_directory:
            validate_output_files(output_directory, name, force)
    with limits.limit(limit):
        decisions = decide.decide_formula(parsed, relation, timeout)
    if not as_json:
        print(decisions.explain())
    for decision in decisions.values():
        path = decision.write(output_directory, force) if output_directory else None
        if as_json:
            print(json.dumps(decision.as_dict() | {"file": path and str(path)}, ensure_ascii=False))
        elif path:
            print(f"Wrote {path} and its explanation in LaTeX.")


@app.command("bounds")
def print_bounds(
    relation: Annotated[str | None, Option(metavar="NAME", help="Only this relation.  [default: all four]")] = None,
) -> None:
    """Prove again which structures on four variables each relation allows, as a lower and an upper bound."""
    from pipeline.prover.bound_verification import iter_verified_bounds

    for line in iter_verified_bounds(relation):
        print(line, flush=True)


@app.command("check-proof")
def check_proof(
    path: Annotated[Path, Argument(metavar="FILE", help="A certificate that `pipeline decide --to` wrote.")],
) -> None:
    """Check a proof in exact arithmetic. The exit status is 1 if the proof is invalid."""
    from pipeline.certificates.checker import InvalidProof, check_certificate, parse_certificate
    from pipeline.certificates.rendering import describe_proof_restriction, iter_steps
    from pipeline.conjectures.parser import parse_formula

    try:
        certificate = parse_certificate(path.read_text(encoding="utf-8-sig", errors="replace"))
        check_certificate(certificate)
    except InvalidProof as error:
        raise InvalidProof(f"{path}: {error}") from None
    print(f"The proof is valid{f' for {certificate.relation}' if certificate.relation else ''}: {certificate.formula}")
    if scope := describe_proof_restriction(parse_formula(certificate.formula)):
        print(f"It covers only {scope}.")
    if theorems := sorted({step.theorem for step in iter_steps(certificate) if step.theorem}):
        print(f"It cites these published theorems about probability, which it does not prove: {', '.join(theorems)}.")
