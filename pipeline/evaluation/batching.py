"""Apply a function to a setting's models, in batches that are sized by the cost of earlier batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter, thread_time
from typing import Any, Generic, NamedTuple, TypeVar

from pipeline.errors import TooLarge, Undefined
from pipeline.evaluation.setting import Setting
from pipeline.io.models.packed import to_ragged_bytes, unpack_model
from pipeline.model_types.interface import ModelBatch, ModelType
from pipeline.numerics.exact_fallback import ExactArithmeticRequired, run_with_exact_fallback
from pipeline.utils.limits import limit

T = TypeVar("T")
_MAX_BATCH_MEGABYTES = 100
_MAX_BATCH_MODELS = 4096
_MAX_BATCH_STATEMENTS = 2**20
_TARGET_CPU_SECONDS = 0.1  # not wall-clock time, because smaller batches would only slow a busy machine further
_MIN_BATCH_MODELS = 8  # models share the kernels' SIMD lanes and Python's overhead, so even slow ones are batched
_MAX_BATCHED_MODEL_SECONDS = 0.5  # slower models run one at a time
_MAX_WAITING_SECONDS = 1  # for a batch of a study that mostly waits, for example for another program
_WAITING_RATIO = 10  # wall-clock time over CPU time, above which a study counts as waiting
_MAX_GROWTH_FACTOR = 16  # a few models say little about the cost of the others


class BatchResult(NamedTuple, Generic[T]):
    """The result for the models `numbers`.

    For a single model, `result` may be None, and `skip_reason` is then "too_large" or "undefined". `models` is None
    if the model could not be generated.
    """

    numbers: range
    models: ModelBatch[Any] | None
    result: T | None = None
    skip_reason: str = ""


class ModelFailed(Exception):
    """The function raised an exception, which is the `__cause__`, for model `number`.

    If `batch_size` exceeds 1, it raised only for the whole batch that starts at that model.
    """

    def __init__(self, number: int, batch_size: int = 1) -> None:
        self.number = number
        self.batch_size = batch_size

    @property
    def detail(self) -> str:
        """The text to append to the message of the cause."""
        if self.batch_size == 1:
            return ""
        return (
            f" (raised for a batch of {self.batch_size:,} models but not for its halves; "
            "the code must handle batches of any size)"
        )


@dataclass
class BatchSizer:
    """The number of models in the next batch. It can be reused for all ranges of one setting."""

    size: int = 1

    def update_size(self, seconds_per_model: float, max_size: int) -> None:
        target_size = 1.0
        if seconds_per_model < _MAX_BATCHED_MODEL_SECONDS:
            target_size = max(_TARGET_CPU_SECONDS / max(seconds_per_model, 1e-9), _MIN_BATCH_MODELS)
        size = int(min(max_size, _MAX_GROWTH_FACTOR * self.size, target_size))
        self.size = 1 << (size.bit_length() - 1)  # powers of two, so that caches keyed by the size are hit


@dataclass(frozen=True)
class ModelSource:
    """The models of a setting: from its generator or file, or from stored `definitions` starting at `first_number`."""

    kind: ModelType
    setting: Setting
    definitions: Sequence[bytes | None] | None = None
    first_number: int = 0
    sizer: BatchSizer = field(default_factory=BatchSizer)

    def load_models(self, numbers: range, exact: bool) -> ModelBatch[Any]:
        """Return the models `numbers`, with fractions if `exact`. Stored definitions are loaded one at a time."""
        if self.definitions is None:
            return self.setting.generate_models(self.kind, numbers, exact)
        if (definition := self.definitions[numbers.start - self.first_number]) is None:
            raise TooLarge("the model was too large to generate")
        model = unpack_model(definition, self.setting.graph.nodes if self.setting.graph else None)
        return replace(self.kind.wrap_model(model, exact), definitions=[to_ragged_bytes(definition)])

    @property
    def supports_batches(self) -> bool:
        is_generated = self.definitions is None and not self.setting.is_model_file
        return is_generated and self.kind.can_batch(self.setting.get_parameters(self.kind))


def map_batches(
    source: ModelSource,
    numbers: range,
    function: Callable[[range, ModelBatch[Any]], T],
    count_statements: Callable[[T], int] = lambda result: 0,
    exact: bool = False,
) -> Iterator[BatchResult[T]]:
    """Apply `function` to the models `numbers`, and yield the results in order.

    `count_statements` returns the number of statements per model in a result, which bounds the batch size.
    With `exact`, all models are generated with fractions. Raises ModelFailed if `function` fails.
    """
    max_size = _MAX_BATCH_MODELS if source.supports_batches else 1
    while numbers:
        size = min(source.sizer.size, max_size)
        batch, numbers = numbers[:size], numbers[size:]
        start_cpu_time, start_wall_time = thread_time(), perf_counter()
        largest_size = 1
        for batch_result in _process_batch(source, batch, function, exact):
            largest_size = max(largest_size, len(batch_result.numbers))
            if batch_result.result is not None:
                statement_count = max(1, count_statements(batch_result.result))
                max_size = min(max_size, max(1, _MAX_BATCH_STATEMENTS // statement_count))
            yield batch_result
        if largest_size < len(batch):  # the batch had to be split
            max_size = min(max_size, largest_size)
        cpu_seconds, wall_seconds = thread_time() - start_cpu_time, perf_counter() - start_wall_time
        next_max_size = max_size
        if wall_seconds > _WAITING_RATIO * cpu_seconds:
            next_max_size = min(max_size, max(1, int(len(batch) * _MAX_WAITING_SECONDS / wall_seconds)))
        source.sizer.update_size(cpu_seconds / len(batch), next_max_size)


def _process_batch(
    source: ModelSource, numbers: range, function: Callable[[range, ModelBatch[Any]], T], exact: bool
) -> Iterator[BatchResult[T]]:
    """Process a batch. If that fails, process its halves recursively to find the models that are responsible."""
    if len(numbers) == 1:
        yield _process_model(source, numbers, function, exact)
        return
    unexpected_error = None
    try:
        with limit(source.setting.limit, _MAX_BATCH_MEGABYTES):
            models = source.load_models(numbers, exact)
            batch_result = BatchResult(numbers, models, function(numbers, models))
    except (TooLarge, MemoryError, Undefined, ExactArithmeticRequired):
        pass  # these ask for smaller batches, or for a model to be processed alone
    except (Exception, SystemExit) as error:
        unexpected_error = error
    else:
        yield batch_result
        return
    middle = len(numbers) // 2
    halves = (numbers[:middle], numbers[middle:])
    half_results = (result for half in halves for result in _process_batch(source, half, function, exact))
    if unexpected_error is None:
        yield from half_results
        return
    # The results are held back, because they are valid only if a smaller range reproduces the error.
    preceding_results = []
    try:
        for result in half_results:
            preceding_results.append(result)
    except ModelFailed:
        yield from preceding_results
        raise
    raise ModelFailed(numbers.start, len(numbers)) from unexpected_error


def _process_model(
    source: ModelSource, numbers: range, function: Callable[[range, ModelBatch[Any]], T], exact: bool
) -> BatchResult[T]:
    models = None

    def apply_function(is_exact_fallback: bool) -> T:
        nonlocal models
        models = source.load_models(numbers, exact or is_exact_fallback)
        return function(numbers, models)

    try:
        with limit(source.setting.limit):
            result = run_with_exact_fallback(apply_function)
    except TooLarge:
        return BatchResult(numbers, models, skip_reason="too_large")
    except Undefined:
        return BatchResult(numbers, models, skip_reason="undefined")
    except (Exception, SystemExit) as error:
        raise ModelFailed(numbers.start) from error
    return BatchResult(numbers, models, result)
