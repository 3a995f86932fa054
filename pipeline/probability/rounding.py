"""Decide whether the error bounds of the table entries explain why an identity fails.

They do not if, in some cell, the two sides differ under every perturbation of the entries within their bounds.
Two cheap inequalities prove that for most failures. For the rest, a search looks for a perturbation that makes the
difference vanish. So a table counts only as far as the statement depends on it: an error that merely scales the
difference, like that of a link in a long chain, explains nothing.
"""

from collections import Counter
from collections.abc import Iterator
from decimal import MAX_EMAX, MIN_EMIN, Context, localcontext
from enum import Enum, auto

import numpy as np

from pipeline.errors import TooLarge
from pipeline.graphs.elimination import Elimination
from pipeline.graphs.family_kernels import find_disconnected_families
from pipeline.numerics.jit import Array
from pipeline.numerics.rationals import find_differing_products
from pipeline.probability.exact import ExactNetwork, Parts, Sides
from pipeline.probability.identity_kernels import MAX_FLOAT_GAP
from pipeline.probability.perturbation import FLOAT_DIGITS, UNDERFLOW_THRESHOLD, PerturbedIdentity
from pipeline.utils.limits import get_limit_bytes

_MAX_COST = 5e7  # the operations on short decimals (a few seconds) that one evaluation may take
_FIRST_DECIMAL_DIGITS = 50
_MAX_RANDOM_TRIALS = 3
_MAX_SEARCHED_CELLS = 4
_MAX_DESCENT_STEPS = 6
_DECISIVE_RATIO = 10**9  # a random perturbation does not miss the largest effect by this factor


class _SearchResult(Enum):
    EXPLAINED = auto()
    UNEXPLAINED = auto()
    BELOW_NOISE = auto()


class TableErrors:
    """Summaries of the error bounds of each table of one model, as arrays of shape (variables,).

    `absolute` bounds the total variation distance by which a row may move. `relative` bounds the fraction of itself
    by which an entry may move, up to 1. `probabilities` and `error_bounds` have a value for each entry of the batch.
    """

    def __init__(self, network: ExactNetwork, probabilities: Array, error_bounds: Array) -> None:
        self.absolute = np.zeros(len(network.sizes))
        self.relative = np.zeros(len(network.sizes))
        for node in range(len(network.sizes)):
            bounds = network.select_table(error_bounds, node)
            if bounds.any():
                row_error = bounds.sum(axis=1).max()
                self.absolute[node] = row_error / (1 - row_error) if row_error < 0.5 else 1
                inexact_entries = network.select_table(probabilities, node)[bounds > 0]
                with np.errstate(divide="ignore", over="ignore"):
                    self.relative[node] = min((bounds[bounds > 0] / inexact_entries).max(), 1)

    def compute_max_gap(self, nodes: Array | slice = slice(None)) -> float:
        """Return the largest gap that the errors of `nodes` can explain. Each of the four marginals may move."""
        return MAX_FLOAT_GAP + 4 * float(self.absolute[nodes].sum())

    def find_relevant_nodes(self, network: ExactNetwork, parts: Parts) -> Array:
        """Return the nodes whose errors can affect whether a statement holds."""
        x, y, z = parts
        nodes, families = network.find_ancestors([*x, *y, *z])
        # A table that z disconnects from x and y only scales both sides, unless it can scale them to 0.
        is_relevant = ~find_disconnected_families(families, len(x) + len(y), len(z)) | (self.relative[nodes] == 1)
        return nodes[is_relevant & (self.absolute[nodes] > 0)]

    def compute_max_relative_difference(self, nodes: Array) -> float:
        """Return the largest difference of the sides that `nodes` can explain, as a fraction of the larger side."""
        return 8 * float(self.relative[nodes].sum())


def has_larger_difference(floats: Sides, relative_difference: float) -> bool:
    """Return whether in some cell the sides differ by more than `relative_difference` of the larger side."""
    magnitudes = floats.compute_magnitudes()
    threshold = (MAX_FLOAT_GAP + relative_difference) * magnitudes
    return bool(((abs(floats.compute_differences()) > threshold) & (magnitudes > UNDERFLOW_THRESHOLD)).any())


def search_explanation(
    network: ExactNetwork, error_bounds: Array, parts: Parts, floats: Sides, residues: Sides
) -> bool:
    """Return False if the search shows that some cell fails under every perturbation, and otherwise True.

    The precision grows until each failing cell is decided. If that becomes too expensive, the result is True.
    """
    variables = [v for part in parts for v in part]
    try:
        elimination = Elimination(network.list_families(variables), network.sizes, variables, cell_bytes=8)
    except TooLarge:
        return True
    is_failing = find_differing_products(*residues)
    if np.isnan(residues.compute_differences()).any() or not is_failing.any():
        is_failing = network.compute_sides(parts).compute_differences() != 0
    cells = np.flatnonzero(is_failing)

    below_noise_counts: Counter[int] = Counter()
    for digit_count in _iter_precisions(elimination, floats):
        with localcontext(Context(prec=digit_count, Emin=MIN_EMIN, Emax=MAX_EMAX)):
            identity = PerturbedIdentity(network, error_bounds, parts, elimination, digit_count)
            candidates, cells, is_decisive = _screen_cells(identity, cells)
            if is_decisive:
                return False
            if len(candidates) and not _fits_memory(elimination.plan.cells, digit_count):
                return True
            for cell in candidates[:_MAX_SEARCHED_CELLS].tolist():
                result = _minimize_difference(identity, cell)
                if result is _SearchResult.UNEXPLAINED:
                    return False
                below_noise_counts[cell] += result is _SearchResult.BELOW_NOISE
                if result is _SearchResult.BELOW_NOISE and below_noise_counts[cell] == 1:
                    cells = np.append(cells, cell)  # if it vanishes at the next precision too, it is taken to be 0
        if not len(cells):
            break
    return True


def _iter_precisions(elimination: Elimination, floats: Sides) -> Iterator[int]:
    """Yield increasing digit counts, while one evaluation is affordable."""
    operation_count = elimination.plan.work
    if has_larger_difference(floats, 0) and operation_count <= 20 * _MAX_COST:
        yield FLOAT_DIGITS
    digit_count = _FIRST_DECIMAL_DIGITS
    while operation_count * (1 + digit_count / 100) + floats.ijk.size * (digit_count / 100) ** 2 <= _MAX_COST:
        if not _fits_memory(elimination.plan.cells, _FIRST_DECIMAL_DIGITS):
            return
        yield digit_count
        digit_count *= 5


def _fits_memory(cell_count: float, digit_count: int) -> bool:
    cell_bytes = 8 if digit_count == FLOAT_DIGITS else 120 + digit_count / 2
    return cell_count * cell_bytes <= get_limit_bytes()


def _screen_cells(identity: PerturbedIdentity, cells: Array) -> tuple[Array, Array, bool]:
    """Evaluate opposite random perturbations. A cell whose difference takes both signs is explained, and is dropped.

    Return the cells that keep their sign, the most stable first; the cells that need more digits; and whether
    some difference is so stable that it needs no search.
    """
    samples = []
    for seed in range(_MAX_RANDOM_TRIALS):
        perturbation = identity.draw_perturbation(seed)
        samples.append(identity.compute_differences(perturbation))
        samples.append(identity.compute_differences([-directions for directions in perturbation]))
        differences, noise = np.array(samples)[:, :, cells].swapaxes(0, 1)
        is_positive, is_negative = differences > noise, differences < -noise
        is_zero = (differences == 0) & (noise == 0)
        is_explained = (is_positive.any(axis=0) & is_negative.any(axis=0)) | is_zero.any(axis=0)
        is_resolved = (is_positive | is_negative).any(axis=0)
        is_candidate = is_resolved & ~is_explained
        differences, noise = differences[:, is_candidate], noise[:, is_candidate]
        spreads = differences.max(axis=0) - differences.min(axis=0) + noise.max(axis=0)
        stabilities = abs(differences).min(axis=0) / spreads
        is_decisive = bool((stabilities > _DECISIVE_RATIO).any())
        if is_decisive or is_candidate.sum() <= _MAX_SEARCHED_CELLS:
            break
    candidates = cells[is_candidate][np.argsort(-stabilities, kind="stable")]
    return candidates, cells[~is_resolved & ~is_explained], is_decisive


def _minimize_difference(identity: PerturbedIdentity, cell: int) -> _SearchResult:
    """Move the entries to the corner of their bounds that most reduces the difference in one cell, repeatedly."""
    perturbation = identity.draw_perturbation(0)  # at the given numbers, equal rows can make the gradient vanish
    signs = set()
    for _ in range(_MAX_DESCENT_STEPS):
        difference, noise, perturbation, reduction = identity.linearize(perturbation, cell)
        if abs(difference) <= noise:
            return _SearchResult.BELOW_NOISE
        signs.add(difference > 0)
        if len(signs) == 2:
            return _SearchResult.EXPLAINED
        if 2 * reduction < abs(difference):
            return _SearchResult.UNEXPLAINED
    return _SearchResult.EXPLAINED  # the search oscillates around a minimum, which may be 0
