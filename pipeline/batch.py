"""The API for studies that examine many models at once, as arrays. See docs/own-studies.md.

The built-in studies use only this module, `pipeline`, `pipeline.errors`, `pipeline.probability.batch`,
`pipeline.belief.batch` and `pipeline.belief.operators`. A user-defined study can therefore do anything that they do.

Attributes
----------
HOLDS, TOO_LARGE, WITHIN_ERROR_BOUNDS : int
    Outcomes of testing an identity: it holds, it exceeds the memory limit, or inexact input leaves it
    indeterminate. The outcome 0 means that it fails.
CONFLICT : int
    The type of an edge of `LearnedGraphs` whose orientations contradict each other.
MISSING : int
    The state index of a missing value in rows of data.
Array : type
    A NumPy array of any shape and dtype.
Whole, Real, Share : type
    Field types for `Keys`: an integer, a real number, and a number from 0 to 1. Each also accepts text such
    as "1e6".
Word : validator
    Normalizes the case and hyphens of a choice, as in `Annotated[Literal["a-b", "c"], Word]`.
StatementChoice : type
    The field type of the key `statements`: "elementary", "sets" or a number of statements to sample.
TestName, DfRule : type
    The names of the statistical tests, and of the rules for their degrees of freedom.
"""

from pipeline.belief.criteria import evaluate_by_definition, evaluate_factorization
from pipeline.belief.sequence_batch import Sequences
from pipeline.evaluation.axioms import at_axiom, axiom
from pipeline.evaluation.claims import Claim, Witness, at_statement, count, mean, rate, rates, theorem, together
from pipeline.evaluation.findings import Cases, Findings, Sample
from pipeline.evaluation.study import Keys, StatementChoice, StatementKeys, Study
from pipeline.generators.parameters import BeliefParameters, NetworkParameters
from pipeline.generators.sequences import draw_masks
from pipeline.generators.statements import find_unshielded_colliders, generate_markov_statements
from pipeline.generators.streams import make_model_rng
from pipeline.graphs.cpdag import compute_cpdags, compute_hamming_distances
from pipeline.graphs.cpdag_kernels import CONFLICT
from pipeline.io.tabular.dataset import MISSING
from pipeline.model_types.interface import Column
from pipeline.model_types.sequences import as_probabilities, assignment_lines, has_joint
from pipeline.model_types.verdicts import Verdicts
from pipeline.numerics.jit import Array
from pipeline.numerics.outcomes import HOLDS, TOO_LARGE, WITHIN_ERROR_BOUNDS
from pipeline.numerics.rationals import format_fraction
from pipeline.probability.definitions import check_definitions, check_explaining_away
from pipeline.stats.contingency import DfRule, RowCounter, TestName, compute_p_values, resolve_df_rule
from pipeline.stats.faithfulness import find_unfaithful_statements
from pipeline.stats.fitting import fit_component
from pipeline.stats.masking import MaskedRows, mask_values, partition_variables, split_rows
from pipeline.stats.oracles import make_model_oracle, make_table_oracle, make_test_oracle
from pipeline.stats.pc import LearnedGraphs, Oracle, run_pc
from pipeline.stats.sampling import draw_rows, list_parents
from pipeline.stats.scores import Score, convert_df
from pipeline.utils.limits import check_memory_limit
from pipeline.utils.text import pluralize
from pipeline.variables.batch import StatementBatch
from pipeline.variables.keys import Real, Share, Whole, Word, normalize_word, parse_number_value
from pipeline.variables.statement import join_names

__all__ = [
    "CONFLICT",
    "HOLDS",
    "MISSING",
    "TOO_LARGE",
    "WITHIN_ERROR_BOUNDS",
    "Array",
    "BeliefParameters",
    "Cases",
    "Claim",
    "Column",
    "DfRule",
    "Findings",
    "Keys",
    "LearnedGraphs",
    "MaskedRows",
    "NetworkParameters",
    "Oracle",
    "Real",
    "RowCounter",
    "Sample",
    "Score",
    "Sequences",
    "Share",
    "StatementBatch",
    "StatementChoice",
    "StatementKeys",
    "Study",
    "TestName",
    "Verdicts",
    "Whole",
    "Witness",
    "Word",
    "as_probabilities",
    "assignment_lines",
    "at_axiom",
    "at_statement",
    "axiom",
    "check_definitions",
    "check_explaining_away",
    "check_memory_limit",
    "compute_cpdags",
    "compute_hamming_distances",
    "compute_p_values",
    "convert_df",
    "count",
    "draw_masks",
    "draw_rows",
    "evaluate_by_definition",
    "evaluate_factorization",
    "find_unfaithful_statements",
    "find_unshielded_colliders",
    "fit_component",
    "format_fraction",
    "generate_markov_statements",
    "has_joint",
    "join_names",
    "list_parents",
    "make_model_oracle",
    "make_model_rng",
    "make_table_oracle",
    "make_test_oracle",
    "mask_values",
    "mean",
    "normalize_word",
    "parse_number_value",
    "partition_variables",
    "pluralize",
    "rate",
    "rates",
    "resolve_df_rule",
    "run_pc",
    "split_rows",
    "theorem",
    "together",
]
