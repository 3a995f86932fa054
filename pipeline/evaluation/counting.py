"""Aggregation of the findings on a batch of models."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from itertools import product
from typing import Any

import numpy as np

from pipeline.evaluation.aggregates import STATUSES, Aggregate, format_agreement_key
from pipeline.evaluation.claims import count
from pipeline.evaluation.count_kernels import compute_histogram
from pipeline.evaluation.findings import Cases, Findings
from pipeline.model_types.gap_kernels import INDEPENDENT
from pipeline.model_types.interface import ModelType
from pipeline.model_types.verdicts import Verdicts
from pipeline.numerics.jit import Array

OK, UNDEFINED, TOO_LARGE = range(len(STATUSES))


@dataclass
class ShardAggregates:
    """Two aggregates. `limited` has the models that exceeded the memory limit, which a higher limit recomputes."""

    final: Aggregate = field(default_factory=Aggregate)
    limited: Aggregate = field(default_factory=Aggregate)

    def compute_total(self) -> Aggregate:
        return Aggregate.from_records([self.final.to_record(), self.limited.to_record()])


@dataclass(frozen=True)
class BatchCounts:
    """The counts for each model of a batch. An undefined model contributes only its status."""

    kind: ModelType
    numbers: range
    sizes: Array
    findings: Findings

    @cached_property
    def defined(self) -> Array:
        verdicts = self.findings.verdicts
        defined = verdicts.defined if verdicts else np.ones(len(self.numbers), bool)
        return defined if self.findings.defined is None else defined & self.findings.defined

    @cached_property
    def statements(self) -> dict[str, Array]:
        """For each model, the number of statements that are `checked`, `unchecked` (too large) and `rounded`."""
        zeros, verdicts = np.zeros(len(self.numbers), np.int32), self.findings.verdicts
        if not verdicts:
            return {"checked": zeros, "unchecked": zeros}
        total = verdicts.statements.count * self.defined
        checked = total if verdicts.checked is None else count(verdicts.checked) * self.defined
        unchecked = zeros if verdicts.too_large is None else count(verdicts.too_large) * self.defined
        return {"checked": checked, "unchecked": unchecked, "rounded": total - checked - unchecked}

    @cached_property
    def status(self) -> Array:
        return np.where(self.defined, np.where(self.statements["unchecked"], TOO_LARGE, OK), UNDEFINED)

    @cached_property
    def cases(self) -> Mapping[str, Cases]:
        if (defined := self.defined).all():
            return self.findings.cases
        return {
            name: Cases(cases.tried * defined, cases.premise * defined, cases.hits * defined, cases.get_hit_mask)
            for name, cases in self.findings.cases.items()
        }

    def add_to_aggregates(self, aggregates: ShardAggregates) -> None:
        if (limited := self.status == TOO_LARGE).any():
            self._add_models(aggregates.limited, limited)
            self._add_models(aggregates.final, ~limited)
        else:
            self._add_models(aggregates.final, slice(None))

    def _add_models(self, aggregate: Aggregate, selection: Any) -> None:
        """Add the models that `selection`, a boolean mask or a slice, selects."""
        statuses = np.bincount(self.status[selection], minlength=len(STATUSES))
        aggregate.models.update(dict(zip(STATUSES, statuses.tolist())))
        aggregate.statements.update({name: int(counts[selection].sum()) for name, counts in self.statements.items()})
        numbers, sizes = np.arange(self.numbers.start, self.numbers.stop)[selection], self.sizes[selection]
        for name, cases in self.cases.items():
            selected = Cases(
                cases.tried[selection], cases.premise[selection], cases.hits[selection], cases.get_hit_mask
            )
            aggregate.get_claim(name).add_cases(selected, numbers, sizes)
        if verdicts := self.findings.verdicts:
            self._add_verdicts(aggregate, selection, verdicts)

    def _add_verdicts(self, aggregate: Aggregate, selection: Any, verdicts: Verdicts) -> None:
        """Count the checked statements by the combination of relations that hold, and by the decade of their gap."""
        is_counted = None if verdicts.checked is None else verdicts.checked[selection]
        if not self.defined.all():
            defined = np.broadcast_to(self.defined[selection, None], verdicts.separated[selection].shape)
            is_counted = defined if is_counted is None else is_counted & defined
        compared = {r.name: _pack_words(verdicts.holds[r.name][selection]) for r in self.kind.relations if r.compared}
        counted_words = (
            _get_full_words(verdicts.separated[selection].size) if is_counted is None else _pack_words(is_counted)
        )
        for pattern in product((False, True), repeat=len(compared)):
            matching = (words if holds else ~words for words, holds in zip(compared.values(), pattern))
            cell = format_agreement_key(name for name, holds in zip(compared, pattern) if holds)
            aggregate.agreement[cell] += int(np.bitwise_count(reduce(np.bitwise_and, matching, counted_words)).sum())
        if verdicts.gaps is not None:
            decades = verdicts.decades[selection]
            counts = compute_histogram(decades.ravel() if is_counted is None else decades[is_counted])
            aggregate.gaps.update({str(decade): n for decade, n in enumerate(counts[:INDEPENDENT].tolist())})


@lru_cache(maxsize=4)
def _get_full_words(bit_count: int) -> Array:
    return _pack_words(np.ones(bit_count, bool))


def _pack_words(mask: Array) -> Array:
    """Pack a boolean array into uint64 words, padded with zeros."""
    bits = np.packbits(mask, axis=None)
    return np.append(bits, np.zeros(-len(bits) % 8, np.uint8)).view(np.uint64)
