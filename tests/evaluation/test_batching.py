"""How errors in a batch are traced to its models."""

import pytest

from pipeline.config.reader import read_config
from pipeline.errors import TooLarge
from pipeline.evaluation.batching import BatchSizer, ModelFailed, ModelSource, map_batches
from pipeline.execution.plan import draft_plan
from pipeline.storage.result_store import ResultStore


@pytest.fixture
def process_models(tmp_path):
    """A function that processes 16 models, starting with one batch, and appends their numbers to a list."""
    config = read_config({"experiments": {"e": {"study": "bayes-ball", "nodes": 3}}})
    (setting_plan,) = draft_plan(config, ResultStore(tmp_path)).list_unfinished_settings()
    source = ModelSource(setting_plan.study.study.kind, setting_plan.setting, sizer=BatchSizer(16))

    def process_models(function, processed_numbers):
        for batch_result in map_batches(source, range(16), lambda numbers, models: function(numbers)):
            processed_numbers.extend(batch_result.numbers)

    return process_models


@pytest.mark.parametrize(("max_batch_size", "failing_size"), [(1, 2), (8, 16)])
def test_exception_that_occurs_only_in_a_batch_is_reported(max_batch_size, failing_size, process_models):
    def fail_for_large_batch(numbers):
        if len(numbers) > max_batch_size:
            raise IndexError

    processed_numbers = []
    with pytest.raises(ModelFailed) as failure:
        process_models(fail_for_large_batch, processed_numbers)
    assert isinstance(failure.value.__cause__, IndexError)
    assert f"a batch of {failing_size} models" in failure.value.detail
    assert processed_numbers == []


def test_exception_of_one_model_names_it_and_keeps_earlier_results(process_models):
    def fail_for_model_11(numbers):
        if 11 in numbers:
            raise IndexError

    processed_numbers = []
    with pytest.raises(ModelFailed) as failure:
        process_models(fail_for_model_11, processed_numbers)
    assert failure.value.number == 11
    assert failure.value.detail == ""
    assert processed_numbers == list(range(11))


def test_batch_that_is_too_large_is_split(process_models):
    def reject_large_batch(numbers):
        if len(numbers) > 4:
            raise TooLarge("the batch")

    processed_numbers = []
    process_models(reject_large_batch, processed_numbers)
    assert processed_numbers == list(range(16))
