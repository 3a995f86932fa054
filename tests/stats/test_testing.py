import random
from collections import Counter
from itertools import combinations_with_replacement, permutations, product
from statistics import mean, pvariance

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2

import pipeline
from pipeline import Frame, InputError, Statement
from pipeline import test as run_test
from pipeline.io.tabular.dataset import Dataset
from pipeline.stats import contingency, count_kernels
from tests.reference import stats as reference

TESTS = ["calibrated", "g2", "chi2"]
CHOICES = [("calibrated", None), *product(["g2", "chi2"], ["adjusted", "nominal"])]


def make_table(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def make_data(codes, sizes, counts=None):
    frame = Frame({f"v{index}": size for index, size in enumerate(sizes)})
    return Dataset(frame, np.array(codes, np.int8), counts=counts)


def draw_dependent_rows(rng, sizes, row_count, missing_probability):
    rows = []
    for _ in range(row_count):
        common_cause = rng.randrange(100)
        states = [common_cause % size if rng.random() < 0.4 else int(size * rng.random() ** 2) for size in sizes]
        row = {f"v{index}": f"s{state}" for index, state in enumerate(states)}
        rows.append({name: None if rows and rng.random() < missing_probability else row[name] for name in row})
    return rows


def assert_matches_reference(rows, statement, test, df, counts=None, tolerance=1e-10):
    table, options = make_table(rows), {"categorical": list(rows[0])}
    if counts:
        table["n"], options["counts"] = counts, "n"
    data = pipeline.read_data(table, **options)
    score = run_test(data, statement, test, df)
    assert list(run_test(data, [statement] * 2, test, df)) == [score, score]
    parts = statement.x, statement.y, statement.z
    case_count, statistic, df_value, p = reference.compute_score(rows, data.frame, *parts, test, df, counts)
    assert score.rows == case_count
    assert score.df == pytest.approx(df_value, rel=1e-11)
    assert (score.statistic, score.p) == pytest.approx((statistic, p), rel=1e-8, abs=tolerance)


def draw_statement(rng, names):
    names = rng.sample(names, rng.randint(2, len(names)))
    x_end = rng.randint(1, min(2, len(names) - 1))
    y_end = rng.randint(x_end + 1, min(x_end + 2, len(names)))
    return Statement(names[:x_end], names[x_end:y_end], names[y_end:])


@given(
    st.lists(st.sampled_from([1, 2, 2, 3, 4, 9]), min_size=2, max_size=8),
    st.sampled_from([1, 5, 60, 1024, 2500]),
    st.sampled_from([0, 0.05, 0.6]),
    st.sampled_from([CHOICES[0], *CHOICES]),
    st.integers(0, 10**6),
)
def test_scores_match_reference(sizes, row_count, missing_probability, choices, seed):
    rng = random.Random(seed)
    rows = draw_dependent_rows(rng, sizes, row_count, missing_probability)
    assert_matches_reference(rows, draw_statement(rng, list(rows[0])), *choices)


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize(
    ("sizes", "row_count", "x_end", "y_end"),
    [
        pytest.param([2, 3, 2, 4, 4], 2100, 1, 2, id="bit sets"),
        pytest.param([3, 3] + [4] * 7, 1200, 1, 2, id="more strata than rows"),
        pytest.param([3] * 70, 300, 1, 2, id="strata overflow int64"),
        pytest.param([3] * 40, 300, 19, 38, id="large x and y"),
        pytest.param([200, 3, 2], 600, 1, 2, id="states overflow int8"),
        pytest.param([2, 2, 2], 9000, 1, 2, id="counts exceed the logarithm table"),
    ],
)
def test_each_counting_method_matches_reference(sizes, row_count, x_end, y_end, test, monkeypatch):
    monkeypatch.setattr(contingency, "ROWS_PER_PARTITION", 100)
    rng = random.Random(row_count)
    rows = draw_dependent_rows(rng, sizes, row_count, 0.004)
    # Near-duplicates give the sparse tables some strata with several rows.
    rows += [
        row | {"v0": rng.choice(rows[:1] + rows[:9])["v0"], "v1": rng.choice(rows)["v1"]} for row in rows[:200] * 3
    ]
    names = list(rows[0])
    assert_matches_reference(rows, Statement(names[:x_end], names[x_end:y_end], names[y_end:]), test, None)
    assert_matches_reference(rows, Statement("v0", "v1", "v2"), test, None if test == "calibrated" else "nominal")


@pytest.mark.parametrize("choices", CHOICES, ids=str)
@pytest.mark.parametrize("max_count", [3, 10**7, 10**10])
def test_weighted_rows_match_reference(max_count, choices):
    rng = random.Random(max_count)
    rows = draw_dependent_rows(rng, [2, 3, 2, 3], 80, 0.05)
    counts = [rng.randint(0, max_count) * (rng.random() < 0.9) for _ in rows]
    for _ in range(3):
        assert_matches_reference(rows, draw_statement(rng, list(rows[0])), *choices, counts)


@pytest.mark.parametrize("test", TESTS)
def test_counts_equal_repeated_rows(test):
    rng = np.random.default_rng(0)
    codes, counts = rng.integers(0, 2, (12, 3000)), rng.integers(0, 4, 3000)
    weighted = run_test(make_data(codes, [2] * 12, counts), "v0 _|_ v1", test)
    repeated = run_test(make_data(codes.repeat(counts, axis=1), [2] * 12), "v0 _|_ v1", test)
    assert weighted == repeated


def test_total_count_above_limit_is_rejected():
    with pytest.raises(InputError, match="at most 1,000,000,000,000 cases"):
        run_test(make_data([[0, 1], [0, 1]], [2, 2], np.array([10**12, 1])), "v0 _|_ v1")


def iter_margins(case_count):
    for length in range(1, case_count + 1):
        for sums in combinations_with_replacement(range(1, case_count + 1), length):
            if sum(sums) == case_count:
                yield sums


@pytest.mark.parametrize("case_count", range(1, 7))
def test_moments_match_enumerated_permutations(case_count):
    for a, b in combinations_with_replacement(iter_margins(case_count), 2):
        xs, ys = (np.repeat(range(len(sums)), sums).tolist() for sums in (a, b))
        tables = Counter(tuple(sorted(zip(xs, permuted))) for permuted in set(permutations(ys)))
        values = [
            value for pairs, count in tables.items() for value in [reference.compute_pearson(Counter(pairs))] * count
        ]
        expected_mean, expected_variance = mean(values), pvariance(values)
        assert reference.compute_moments(a, b) == (expected_mean, expected_variance)
        expected_score = reference.compute_calibrated([Counter(zip(xs, ys))])
        score = run_test(make_data([xs, ys], [len(a), len(b)]), "v0 _|_ v1")
        assert (score.statistic, score.df) == pytest.approx(tuple(map(float, expected_score)), rel=1e-12)


@pytest.mark.parametrize("count", [7, 49, 10**6 + 1, 10**10 + 1])
def test_stratum_with_constant_statistic_has_no_df(count):
    """With row sums (1, n − 1) and equal column sums, every permutation has the same X²."""
    data = make_data([[0, 1, 1, 1], [0, 0, 1, 2]], [2, 3], np.array([1, count - 1, count, count]))
    assert run_test(data, "v0 _|_ v1")[2:] == (0, 0, 1)


def compute_rejection_rate(probabilities, given_count, row_count, test, sample_count=2000):
    """Test v0 ⊥ v1 given the rest at α = 0.05, on independent columns whose states have `probabilities`."""
    rng, sizes = np.random.default_rng(1), np.full(2 + given_count, len(probabilities))
    members, bounds = np.arange(len(sizes), dtype=np.int32), np.array([0, 1, 2, len(sizes)])
    # A sample is a random selection from a large pool, which is faster than drawing each state.
    pool = rng.choice(len(probabilities), 10**6, p=probabilities).astype(np.int8)
    scores = []
    for _ in range(sample_count):
        codes = pool[rng.integers(len(pool), size=(len(sizes), row_count))]
        counter = contingency.RowCounter.from_codes(codes, sizes)
        scores.append(counter.score_statements(members, bounds, test, contingency.resolve_df_rule(test, None)))
    _, statistics, df = np.concatenate(scores).T
    return (contingency.compute_p_values(statistics, df) <= 0.05).mean()


@pytest.mark.parametrize(
    ("probabilities", "given_count", "row_count"),
    [
        ([1 / 5] * 5, 2, 1000),
        ([1 / 3] * 3, 4, 1000),
        ([1 / 2] * 2, 8, 2000),
        ([0.9, 0.1], 4, 500),
        ([0.8, 0.15, 0.05], 3, 500),
        ([0.6, 0.2, 0.1, 0.07, 0.03], 2, 200),
    ],
    ids=str,
)
def test_default_test_holds_level_on_sparse_and_skewed_tables(probabilities, given_count, row_count):
    assert 0.03 <= compute_rejection_rate(probabilities, given_count, row_count, "calibrated") <= 0.07


@pytest.mark.parametrize("case_count", [200, 10**4, 10**6])
def test_two_rare_states_that_never_coincide_are_not_rejected(case_count):
    data = make_data([[0, 0, 1], [0, 1, 0]], [2, 2], np.array([case_count - 2, 1, 1]))
    assert run_test(data, "v0 _|_ v1").p > 0.9


@pytest.mark.parametrize("case_count", [10**3, 10**4, 10**5, 10**6])
def test_singleton_state_in_both_columns_does_not_inflate_level(case_count):
    rng = np.random.default_rng(case_count)
    codes = [[0, 0, 1, 1, 2, 0], [0, 1, 0, 1, 0, 2]]
    samples = (np.append(counts, [1, 1]) for counts in rng.multinomial(case_count, [1 / 4] * 4, size=300))
    p_values = np.array([run_test(make_data(codes, [3, 3], counts), "v0 _|_ v1").p for counts in samples])
    assert (p_values <= 0.05).mean() <= 0.07


@pytest.mark.parametrize("df", [1e-6, 0.05, 1, 2, 7.5, 400, 10**5])
def test_chi2_tail_matches_scipy(df):
    for statistic in (0, 1e-9, 0.3, df / 2, df, df + 2, 1.02 * df + 5, 3 * df + 50):
        assert count_kernels.compute_chi2_tail(statistic, df) == pytest.approx(chi2.sf(statistic, df), rel=1e-7)


def test_g2_exceeds_level_on_sparse_table():
    assert compute_rejection_rate([1 / 5] * 5, 2, 1000, "g2", sample_count=100) > 0.8


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("test", TESTS)
def test_exactly_independent_counts_give_zero_statistic(test, scale):
    cells = [(a, b) for a, b in product((3, 7), (1, 2, 5)) for _ in range(a * b * scale)]
    score = run_test(dict(zip("ab", np.array(cells).T)), "a _|_ b", test)
    assert (score.statistic, score.p) == (0, 1)


@pytest.mark.parametrize(("test", "df"), CHOICES)
def test_zero_df_gives_p_of_one(test, df):
    data = {"a": ["x", "y", None], "b": ["u", "u", "u"], "c": [None, None, "w"]}
    assert run_test(data, "a _|_ b", test, df)[1:] == (2, 0, 0, 1)
    assert run_test(data, "a _|_ c | b", test, df)[1:] == (0, 0, 0, 1)


def test_default_statements_are_all_elementary_ones():
    scores = run_test(make_table(draw_dependent_rows(random.Random(0), [2] * 4, 50, 0)))
    assert len(scores) == 24
    assert scores[-1].p == scores.p[-1]
    assert scores.to_pandas().statement[1] == "v0 _|_ v1 | v2"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"test": "g"}, "no test 'g'; did you mean 'g2'"),
        ({"df": "adjusted"}, "--test g2"),
        ({"test": "calibrated", "df": "nominal"}, "--test g2"),
        ({"test": "g2", "df": "matched"}, "has no df='matched'"),
        ({"statements": "a _|_ c"}, "no column 'c'"),
    ],
)
def test_invalid_argument_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        run_test({"a": [1], "b": [1]}, **{"statements": "a _|_ b"} | arguments)
