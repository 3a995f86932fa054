"""Compare `decide_formula` with PSITIP on Studený's cycles, and with the start-up time of the command."""

import random
import statistics
import subprocess
import sys
from functools import reduce
from operator import and_
from pathlib import Path
from string import ascii_lowercase

import pipeline
from benchmarks.timing import Comparison, measure_min_time
from pipeline.conjectures.formula import And, Atom, Formula, Or
from pipeline.conjectures.standard import NAMED_FORMULAS, read_formula
from pipeline.prover.bounds import load_proved_rules
from pipeline.prover.catalogue import ELEMENTARY_STATEMENTS

CYCLE_LETTER_COUNTS = (8, 10, 12)
RANDOM_FORMULA_COUNT = 200
TIMEOUT = 600


def make_cycle(letter_count):
    """Return the rule that a ⊥ b | c, a ⊥ c | d, ..., a ⊥ z | b imply a ⊥ c | b."""
    ring = ascii_lowercase[1:letter_count]
    premises = (f"a _|_ {letter} | {following}" for letter, following in zip(ring, ring[1:] + ring[0]))
    return read_formula(" and ".join(premises) + " => a _|_ c | b")


def prove_with_psitip(cycle):
    """Use PSITIP's preferred solver, GLOP."""
    import psitip

    variables = {letter: psitip.rv(letter) for letter in cycle.letters}

    def convert_atom(atom):
        x, y, z = (variables[letter] for letter in atom.x + atom.y + atom.z)
        return psitip.I(x & y | z) == 0

    with psitip.PsiOpts(solver="ortools.GLOP"):
        return bool(reduce(and_, map(convert_atom, cycle.premise.parts)) >> convert_atom(cycle.conclusion))


def _measure_decision(formula, relation, repeats):
    """Return the seconds and the result. A proof has passed the checker within that time."""
    return measure_min_time(lambda: pipeline.decide_formula(formula, relation, TIMEOUT)[relation].result, repeats)


def _list_random_formulas():
    """Return formulas with one to six elementary premises and one or two alternative conclusions."""
    rng = random.Random(0)
    atoms = [Atom(*(tuple(sorted(part)) for part in fact[1:])) for fact in ELEMENTARY_STATEMENTS]
    formulas = []
    for _ in range(RANDOM_FORMULA_COUNT):
        conclusion_count = rng.randint(1, 2)
        selected = tuple(rng.sample(atoms, conclusion_count + rng.randint(1, 6)))
        formulas.append(str(Formula(And(selected[conclusion_count:]), Or(selected[:conclusion_count]))))
    return formulas


def benchmark_decide(client):
    prove_with_psitip(make_cycle(4))  # both sides load their solvers
    _measure_decision(make_cycle(4), "independent", 1)
    for letter_count in CYCLE_LETTER_COUNTS:
        cycle = make_cycle(letter_count)
        seconds, result = _measure_decision(cycle, "independent", 3)
        peer_seconds, is_proved = measure_min_time(lambda: prove_with_psitip(cycle), 3 if letter_count < 12 else 1)
        assert result == "proved"
        assert is_proved
        work = f"Studený's cycle on {letter_count} letters for `independent`, certificate checked"
        yield Comparison(work, "PSITIP 1.1.7", "formula", seconds, peer_seconds, 10)

    command = [Path(sys.executable).with_name("pipeline"), "decide", "decomposition", "--relation", "independent"]
    startup_seconds, _ = measure_min_time(lambda: subprocess.run(command, check=True, capture_output=True))
    for relation in "independent", "rectangular":
        populations = {
            "random formulas": _list_random_formulas(),
            "named formulas and rules of the upper bound": [*NAMED_FORMULAS, *load_proved_rules(relation)],
        }
        for name, formulas in populations.items():
            times, results = zip(*(_measure_decision(formula, relation, 1) for formula in formulas))
            assert "open" not in results
            work = f"the median of {len(formulas)} {name} on four letters, for `{relation}`"
            yield Comparison(work, "the command's start-up", "formula", statistics.median(times), startup_seconds, 10)
