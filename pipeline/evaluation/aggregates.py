"""Aggregate counts over models.

Aggregates merge exactly, so a summary neither rescans the rows nor depends on the shard boundaries. All string keys in
this module are part of the stored format.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from pipeline.evaluation.findings import Cases
from pipeline.numerics.jit import Array

STATUSES = ("ok", "undefined", "too_large")


@dataclass
class ClaimAggregate:
    """The aggregate of one claim. For one model, n is the number of cases whose premise holds, and y is its hits.

    `sums` has sums over the models:
        tried: the cases evaluated
        premise, hits: Σn and Σy
        models: the models with n > 0
        hit_models: the models with y ≠ 0; shards of release 0.2.0 lack it
        nn, yy, ny: Σn², Σy² and Σny; a measure also has yyy, which is Σy³

    `minima` has values that merge by their minimum:
        first: the number of the first model with a hit
        smallest: [size, number] of a smallest model with a hit
        least, -greatest: for a measure, the minimum and the negated maximum of y/n
    """

    sums: Counter[str] = field(default_factory=Counter)
    minima: dict[str, Any] = field(default_factory=dict)

    def add(self, sums: Mapping[str, Any], minima: Mapping[str, Any]) -> None:
        self.sums.update(sums)
        for name, value in minima.items():
            self.minima[name] = min(self.minima.get(name, value), value)

    def add_cases(self, cases: Cases, numbers: Array, sizes: Array) -> None:
        n, y = cases.premise.astype(np.int64, copy=False), cases.hits
        counts = {"tried": cases.tried.sum(), "premise": n.sum(), "models": np.count_nonzero(n), "nn": n @ n}
        sums: dict[str, Any] = {name: int(count) for name, count in counts.items()}
        minima: dict[str, Any] = {}
        if len(hit_indices := np.flatnonzero(y != 0)):
            sums["hit_models"] = len(hit_indices)
            smallest = hit_indices[sizes[hit_indices].argmin()]
            minima = {"first": int(numbers[hit_indices[0]]), "smallest": [int(sizes[smallest]), int(numbers[smallest])]}
        if y.dtype.kind != "f":
            y = y.astype(np.int64, copy=False)
            sums |= {"hits": int(y.sum()), "yy": int(y @ y), "ny": int(n @ y)}
        elif len(means := y[n > 0] / n[n > 0]):
            sums |= zip(("hits", "yy", "ny", "yyy"), map(_sum_exactly, (y, y * y, n * y, y * y * y)))
            minima |= {"least": float(means.min()), "-greatest": -float(means.max())}
        self.add(sums, minima)


def _sum_exactly(values: Array) -> Fraction:
    """Sum floats without rounding. Mantissas with the same exponent are added as integers, in two halves.

    >>> _sum_exactly(np.array([1e30, 0.5, -1e30]))
    Fraction(1, 2)
    """
    mantissas, exponents = np.frexp(values)
    min_exponent = int(exponents.min())
    upper = np.floor(mantissas * 2.0**26)
    lower = mantissas * 2.0**53 - upper * 2.0**27
    upper_sums, lower_sums = (np.bincount(exponents - min_exponent, half) for half in (upper, lower))
    total = 0
    for shift in np.flatnonzero((upper_sums != 0) | (lower_sums != 0)).tolist():
        total += ((int(upper_sums[shift]) << 27) + int(lower_sums[shift])) << shift
    return total * Fraction(2) ** (min_exponent - 53)


@dataclass
class Aggregate:
    """The counts of a set of models."""

    models: Counter[str] = field(default_factory=Counter)  # by status
    statements: Counter[str] = field(default_factory=Counter)  # `checked`, `unchecked` (too large) and `rounded`
    agreement: Counter[str] = field(default_factory=Counter)  # statements by the compared relations that hold
    gaps: Counter[str] = field(default_factory=Counter)  # dependent statements by the decade of their gap
    claims: dict[str, ClaimAggregate] = field(default_factory=dict)

    def get_claim(self, name: str) -> ClaimAggregate:
        """Return the aggregate of the claim `name`, which is created if it does not exist."""
        return self.claims.setdefault(name, ClaimAggregate())

    def list_examples(self) -> set[int]:
        """Return the model numbers of the examples: for each claim, the first and the smallest model with a hit."""
        minima = [claim.minima for claim in self.claims.values() if "first" in claim.minima]
        return {number for entry in minima for number in (entry["first"], entry["smallest"][1])}

    def _get_counters(self) -> dict[str, Counter[str]]:
        return {"models": self.models, "statements": self.statements, "agreement": self.agreement, "gaps": self.gaps}

    def to_record(self) -> dict[str, Any]:
        """Serialize for JSON. Zeros are omitted, and a fraction becomes a string."""

        def serialize_counts(counts: Mapping[str, Any]) -> dict[str, Any]:
            return {name: n if isinstance(n, int) else str(n) for name, n in counts.items() if n}

        claims = {name: [serialize_counts(claim.sums), claim.minima] for name, claim in self.claims.items()}
        return {name: serialize_counts(counts) for name, counts in self._get_counters().items()} | {"claims": claims}

    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, Any]]) -> "Aggregate":
        """Deserialize `records` and return their sum."""
        total = cls()
        counters = total._get_counters()
        for record in records:
            for name, counts in counters.items():
                counts.update(record[name])
            for name, (sums, minima) in record["claims"].items():
                total.get_claim(name).add(
                    {key: Fraction(n) if isinstance(n, str) else n for key, n in sums.items()}, minima
                )
        return total


def format_agreement_key(holding: Iterable[str]) -> str:
    """Return the key in `Aggregate.agreement` for the statements on which exactly the relations `holding` hold."""
    return " ".join(holding) or "none"
