"""The model type of generating sequences."""

from collections.abc import Iterable, Iterator, Mapping
from math import prod

import numpy as np

from pipeline.belief.assignment import Assignment
from pipeline.belief.batch import Assignments
from pipeline.belief.criteria import CRITERIA
from pipeline.belief.formatting import format_obstacle, format_set
from pipeline.belief.rules import RULES
from pipeline.belief.sequence import GeneratingSequence
from pipeline.belief.sequence_batch import Sequences, is_small
from pipeline.generators.parameters import BeliefParameters
from pipeline.generators.sequences import generate_sequences
from pipeline.graphs.dag import Dag
from pipeline.io.models.packed import iter_named_sequences, pack_sequences
from pipeline.model_types import sequence_derivation, sequence_shrinking
from pipeline.model_types.interface import Column, ModelBatch, ModelTable, ModelType, Relation
from pipeline.model_types.verdicts import Verdicts
from pipeline.numerics.jit import Array
from pipeline.numerics.rationals import format_fraction
from pipeline.probability.dense import check_joints
from pipeline.variables.batch import StatementBatch
from pipeline.variables.frame import make_default_names

_MAX_SHOWN_SETS = 32


def _draw_models(
    parameters: BeliefParameters, key: int, models: range, graph: Dag | None, exact: bool
) -> ModelBatch[Sequences]:
    drawn = generate_sequences(parameters, key, models, exact)
    batch = drawn.sequences
    definitions = list(pack_sequences(batch, drawn.coherence, parameters.resolution, drawn.pieces))
    return ModelBatch(
        batch,
        make_default_names(parameters.variables),
        _count_focal_sets(batch),
        definitions,
        lambda: iter_named_sequences(batch),
    )


def _can_batch(parameters: BeliefParameters) -> bool:
    """Long sequences can share a batch only if they have the same scopes and none can be undefined."""
    return is_small(parameters.sizes()) or (
        parameters.structure in ("chain", "star") and RULES[parameters.rule].has_vacuous_case
    )


def _wrap_model(sequence: GeneratingSequence, exact: bool) -> ModelBatch[Sequences]:
    batch = sequence.to_batch(*(m.exact_batch if exact else m.batch for m in sequence.components))
    return ModelBatch(batch, sequence.frame.names, _count_focal_sets(batch), [], lambda: iter([sequence]))


def _count_focal_sets(batch: Sequences) -> Array:
    return np.sum([component.counts for component in batch.components], axis=0)


def _count_points(batch: Sequences) -> Array:
    return np.sum([m.total(m.point_counts()) for m in batch.components], axis=0).astype(np.int64)


def has_joint(batch: Sequences, statements: StatementBatch) -> bool:
    """Return whether statements are evaluated on the joint, rather than on separately computed marginals.

    Parameters
    ----------
    batch : Sequences
    statements : StatementBatch

    Returns
    -------
    bool
        If true, `batch.joint` has no further cost.
    """
    return statements.exhaustive or batch.try_build_joint()


def _describe_batch(batch: Sequences, statements: StatementBatch | None) -> dict[str, Array]:
    exact = np.full(len(batch), not any(m.masses.inexact for m in batch.components))
    columns = {"vacuous_mass": batch.compute_vacuous_mass(), "exact": exact, "points": _count_points(batch)}
    if statements is None or has_joint(batch, statements):
        columns["joint_focal_sets"] = batch.joint.counts
    return columns


def assignment_lines(name: str, m: Assignments, sample: Iterable[GeneratingSequence]) -> Iterator[str]:
    """Format the result of an operator in fractions, or the reason why it is undefined.

    Parameters
    ----------
    name : str
        The label of the result.
    m : Assignments
        A batch of one, with fractions.
    sample : Sample
        The sample of the one sequence from which `m` was computed. It supplies the variable names.

    Yields
    ------
    str
        One line of text.
    """
    (sequence,) = sample
    if not m.counts[0]:
        reason = format_obstacle(m.obstacle, sequence.frame) if m.obstacle else "it has no focal set"
        yield f"{name} is undefined: {reason}"
        return
    m = m.to_minimal_space()
    frame = sequence.frame.select_variables(sequence.frame.names[v] for v in m.space.variables)
    focal_sets = Assignment.from_batch(frame, m).list_focal_sets()
    yield f"{name}, on ({', '.join(frame)}):"
    for points, mass in focal_sets[:_MAX_SHOWN_SETS]:
        yield f"  {format_fraction(mass)} on {format_set(frame, [frame.encode_point(point) for point in points])}"
    if len(focal_sets) > _MAX_SHOWN_SETS:
        yield f"  … {len(focal_sets):,} focal sets in all"


def as_probabilities(joint: Assignments, statements: StatementBatch, bayesian: Array) -> Array:
    """Check statements on Bayesian joints with the independence check for probability tables.

    Parameters
    ----------
    joint : Assignments
    statements : StatementBatch
    bayesian : (models,) bool
        The models whose joint is Bayesian. The outcomes of the others have no meaning.

    Returns
    -------
    (models, statements) uint8
        The outcome of each check.
    """
    points, sizes = joint.only(bayesian[joint.owners]), np.array(joint.space.sizes)
    word = points.sets.argmax(axis=1)
    point_indices = 64 * word + np.bitwise_count(points.sets[np.arange(len(word)), word] - np.uint64(1))
    tables = np.zeros((len(joint), prod(joint.space.sizes), 2))
    tables[points.owners, point_indices] = points.masses.numbers[:, :2]
    return check_joints(sizes, tables.ravel(), len(joint), statements)[0]


def _check_statements(batch: Sequences, statements: StatementBatch) -> Verdicts:
    defined = (batch.joint if has_joint(batch, statements) else batch.marginal([])).counts > 0
    outcomes = dict(zip(CRITERIA, batch.compute_outcomes(statements)))
    return Verdicts(statements, batch.dags.separated(statements), outcomes, defined)


def _find_disagreements(holds: Mapping[str, Array]) -> Array:
    """Return a mask of the statements on which the criteria differ, or that are separated while neither holds."""
    return (holds["factorizes"] != holds["non_interactive"]) | (holds["separated"] & ~holds["factorizes"])


def _list_tables(sequence: GeneratingSequence) -> Iterator[ModelTable]:
    for number, m in enumerate(sequence.components, 1):
        rows = [
            ["{" + ", ".join(f"({', '.join(point)})" for point in points) + "}", format_fraction(mass)]
            for points, mass in m.list_focal_sets()
        ]
        header = f"m{number}, by the rule {sequence.rule}" if number > 1 else "m1"
        yield ModelTable([f"focal set on ({', '.join(m.frame)})", header], rows, 1)


SEQUENCES = ModelType(
    name="sequences",
    about="Each model is a belief function (Dempster-Shafer theory), built from a sequence of components by a rule "
    "such as the composition ▷. Its masses are written m, and its commonalities Q.",
    terms={
        "m": "an assignment of masses, which sum to 1, to sets of points; a point is a joint state of the variables, "
        "and a focal set is a set with positive mass",
        "m_xz": "the marginal of the joint on x and z: each mass moves to the projection of its set",
        "Q": "the commonality: Q(A) is the total mass of the supersets of A; Q_xz is that of m_xz",
        "▷": "Jiroušek's composition: m1 ▷ m2 divides the mass of each focal set of m1 among its joins with the focal "
        "sets of m2 that have the same projection on the shared variables, in proportion to their masses; if there is "
        "none, the set keeps its mass and says nothing about the new variables",
        "sequence": "a list of assignments, its components; the key `rule` combines them in order into the joint",
    },
    model=GeneratingSequence,
    parameters=BeliefParameters,
    draw=_draw_models,
    wrap_model=_wrap_model,
    can_batch=_can_batch,
    columns=(
        Column("joint_focal_sets", "int64", "focal sets of the joint; null where the joint is never built"),
        Column("points", "int64", "points in all the focal sets of the components"),
        Column("vacuous_mass", "float64", "mass sent through the vacuous case, as a mean over the steps of ▷"),
        Column("exact", "bool", "false if a mass has an error bound"),
    ),
    describe=_describe_batch,
    relations=(
        Relation("separated", "the sequence's graph separates x from y given z", "connected", algebraic=False),
        Relation("factorizes", "m_xyz = m_xz ▷ m_yz", "does not factorize"),
        Relation("non_interactive", "Q_xyz·Q_z = Q_xz·Q_yz at every set", "not non-interactive"),
        Relation(
            "rectangular",
            "each focal set of m_xyz is the join of its two projections",
            "not rectangular",
            compared=False,
        ),
    ),
    details=(),
    check=_check_statements,
    find_disagreements=_find_disagreements,
    confirm_verdict=sequence_derivation.confirm_verdict,
    measure_size=sequence_shrinking.measure_size,
    iter_candidates=sequence_shrinking.iter_candidates,
    get_invariants=sequence_shrinking.get_invariants,
    list_tables=_list_tables,
)
