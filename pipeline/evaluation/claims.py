"""Claims, and the functions that count the cases of a claim in each model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from pipeline.errors import InputError, format_suggestion
from pipeline.evaluation.count_kernels import count_rows
from pipeline.evaluation.findings import Cases, Findings, Sample
from pipeline.numerics.jit import Array
from pipeline.variables.statement import Statement

_CLAIM_KINDS = ("theorem", "question", "measure")


class Witness(NamedTuple):
    """The evidence that a model hits a claim, which `pipeline explain` shows.

    Parameters
    ----------
    statements : tuple of Statement, optional
        The statements involved.
    lines : callable, optional
        Returns further lines of explanation. It is called only if the witness is shown.
    """

    statements: tuple[Statement, ...] = ()
    lines: Callable[[], Iterable[str]] = tuple


def make_empty_witness(sample: Sample[Any], findings: Findings, case: int) -> Witness:
    """Return the default witness, for a claim about the model as a whole."""
    return Witness()


def at_statement(sample: Sample[Any], findings: Findings, case: int) -> Witness:
    """Return the witness for a claim whose cases are the statements of the verdicts. Pass it as `Claim.witness`.

    Parameters
    ----------
    sample : Sample
        A sample of one model.
    findings : Findings
        The findings on that sample.
    case : int
        The index of the statement.

    Returns
    -------
    Witness
    """
    assert findings.verdicts
    return Witness((findings.verdicts.statements.get_statement(case, sample.names),))


@dataclass(frozen=True)
class Claim:
    """Something that a study counts on every model.

    Parameters
    ----------
    name : str
        The name of the claim's columns in the results.
    kind : {"theorem", "question", "measure"}
        A theorem must never be violated, a question is reported as a rate, and a measure as a mean.
    text : str
        The statement of a theorem, or a description of a question's event or of a measure's value.
    cases : str
        A plural noun for what is counted, such as "separated statements".
    when : mapping, optional
        The claim applies only to settings that have these values.
    needs : str, optional
        A description of what else a setting needs to have any cases.
    example : bool
        Whether the report shows a model that hits the claim.
    bounds : (float, float), optional
        The range of a measure's values, if it is known.
    of_graph : bool
        Whether the graph alone determines the result, so that enumerating all graphs gives the exact value.
    witness : callable, optional
        `witness(sample, findings, case)` returns the `Witness` for one case in a sample of one model.
    nominal_key : str, optional
        The key whose value a question's rate should not exceed, such as the level `alpha` of a test. The report marks
        that value in the figures, and names the settings that exceed it.
    """

    name: str
    kind: Literal["theorem", "question", "measure"]
    text: str
    cases: str = "models"
    when: Mapping[str, Any] = field(default_factory=dict)
    needs: str = ""
    example: bool = False
    bounds: tuple[float, float] | None = None
    of_graph: bool = False
    witness: Callable[[Sample[Any], Findings, int], Witness] = make_empty_witness
    nominal_key: str = ""

    def __post_init__(self) -> None:
        if self.kind not in _CLAIM_KINDS:
            hint = format_suggestion(str(self.kind), _CLAIM_KINDS)
            raise InputError(f"the claim {self.name!r} has the unknown kind {self.kind!r}{hint}")

    def is_applicable(self, values: Mapping[str, Any]) -> bool:
        """Test whether the claim applies to a setting.

        Parameters
        ----------
        values : mapping
            The setting's value for each key.

        Returns
        -------
        bool
        """
        return all(values.get(key) == value for key, value in self.when.items())

    @property
    def condition(self) -> str:
        """`when`, in the syntax of a config."""
        return " and ".join(
            f'{key} = "{value}"' if isinstance(value, str) else f"{key} = {value}" for key, value in self.when.items()
        )


def _validate_mask(mask: Array) -> Array:
    mask = np.asarray(mask)
    if mask.dtype != bool:
        raise InputError(f"events, premises and conclusions must be arrays of booleans, not of {mask.dtype}")
    return mask


def _flatten_cases(values: Array) -> Array:
    """Reshape `values` to (models, cases). The size is explicit because it may be 0."""
    return values.reshape(len(values), values[0].size)


def _convert_to_bytes(mask: Array) -> Array:
    view = _flatten_cases(np.ascontiguousarray(_validate_mask(mask))).view(np.uint8)
    view.flags.writeable = False  # so that the kernel is compiled for one signature only
    return view


def count(mask: Array, among: Array | None = None) -> Array:
    """Count the true entries of each model.

    Parameters
    ----------
    mask : boolean array of shape (models,) or (models, cases)
    among : boolean array of the same shape, optional
        Count only the entries at which this is also true.

    Returns
    -------
    integer array of shape (models,)

    Examples
    --------
    >>> count(np.array([[True, True], [False, True]])).tolist()
    [2, 1]
    """
    hit_mask = _convert_to_bytes(mask)
    if among is None:
        return count_rows(hit_mask, hit_mask)
    among_mask = _convert_to_bytes(among)
    if among_mask.shape != hit_mask.shape:
        raise InputError(f"the arrays of a claim must have the same shape, not {np.shape(mask)} and {np.shape(among)}")
    return count_rows(hit_mask, among_mask)


def rates(events: Iterable[Array], premise: Array, among: Array | None = None) -> Iterator[Cases]:
    """Apply `rate` to several events with the same premise, which is counted only once.

    Parameters
    ----------
    events : iterable of boolean arrays of shape (models,) or (models, cases)
    premise, among : boolean arrays of the same shape
        As for `rate`.

    Returns
    -------
    iterator of Cases
    """
    tried_counts = np.full(len(premise), premise[0].size) if among is None else count(among)
    premise = premise if among is None else premise & among
    premise_counts = count(premise)

    def count_event(event: Array) -> Cases:
        return Cases(tried_counts, premise_counts, count(event, premise), lambda: _flatten_cases(event & premise))

    return map(count_event, events)


def rate(event: Array, premise: Array | None = None, among: Array | None = None) -> Cases:
    """Count how often an event occurs among the cases whose premise holds.

    Parameters
    ----------
    event : boolean array of shape (models,) or (models, cases)
    premise : boolean array of the same shape, optional
        By default, the premise always holds.
    among : boolean array of the same shape, optional
        False for the cases that could not be evaluated.

    Returns
    -------
    Cases

    Examples
    --------
    >>> rate(np.array([[True, True, False]]), premise=np.array([[True, False, True]]))[:3]
    (array([3]), array([2]), array([1]))
    """
    premise = np.broadcast_to(True if premise is None else premise, event.shape)
    return next(rates([event], premise, among))


def theorem(conclusion: Array, premise: Array | None = None, among: Array | None = None) -> Cases:
    """Count the violations of a theorem: the cases in which the premise holds and the conclusion does not.

    Parameters
    ----------
    conclusion : boolean array of shape (models,) or (models, cases)
    premise, among : boolean arrays of the same shape, optional
        As for `rate`.

    Returns
    -------
    Cases

    Examples
    --------
    >>> theorem(np.array([[True, False, False]]), premise=np.array([[True, True, False]])).hits
    array([1])
    """
    return rate(~_validate_mask(conclusion), premise, among)


def mean(values: Array) -> Cases:
    """Sum the values of a measure, whose mean is then reported.

    Parameters
    ----------
    values : float array of shape (models,) or (models, cases)
        NaN marks a case whose premise does not hold.

    Returns
    -------
    Cases

    Examples
    --------
    >>> mean(np.array([[0.5, np.nan, 1.0]]))[:3]
    (array([3]), array([2]), array([1.5]))
    """
    values = _flatten_cases(values)
    tried_counts = np.full(len(values), values.shape[1])
    return Cases(tried_counts, count(~np.isnan(values)), np.nansum(values, axis=1), lambda: np.nan_to_num(values) != 0)


def together(steps: list[dict[str, Cases]]) -> dict[str, Cases]:
    """Concatenate the cases from several steps on the same models.

    Parameters
    ----------
    steps : list of dicts from claim names to Cases
        A claim need not occur in every step.

    Returns
    -------
    dict from claim names to Cases
    """

    def concatenate_cases(parts: list[Cases]) -> Cases:
        tried, premise, hits, mask_getters = zip(*parts)

        def get_hit_mask() -> Array:
            return np.hstack([get_mask() for get_mask in mask_getters])

        return Cases(np.sum(tried, 0), np.sum(premise, 0), np.sum(hits, 0), get_hit_mask)

    names = dict.fromkeys(name for step in steps for name in step)
    return {name: concatenate_cases([step[name] for step in steps if name in step]) for name in names}
