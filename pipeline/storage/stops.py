"""Stopping rules as a run record stores them, and the files that record where a setting stopped.

The string keys in this module are the result format, and must never change.
"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pipeline.storage.checksum import Record, compute_checksum
from pipeline.storage.result_store import ResultStore

STOPS_DIRECTORY = "_stops"
_STOP_NAME = re.compile(r"([0-9a-f]{16})-(\d{1,19})-(rule|models)")


@dataclass(frozen=True)
class StoredRule:
    """The stopping rule of a setting, with all other options on which its stopping point depends."""

    until: Record  # the config's table of that name
    formula: str | None  # the text of the conjecture, if `until` names one
    max_count: int  # the config's `models`
    limit: int  # in megabytes

    def to_record(self) -> Record:
        return {"until": self.until, "formula": self.formula, "models": self.max_count, "limit": self.limit}

    @classmethod
    def from_record(cls, record: Record) -> "StoredRule":
        return cls(record["until"], record["formula"], record["models"], record["limit"])

    def compute_key(self, setting_identity: str) -> str:
        """Return the digest of this rule and a setting, which is part of the name of a stop file."""
        return compute_checksum(json.dumps([setting_identity, self.to_record()], sort_keys=True).encode())

    def describe(self) -> str:
        """Return the target of the rule as a noun phrase.

        >>> StoredRule({"claim": "unfaithful", "relative_error": 0.2}, None, 1000, 1000).describe()
        "a relative error of 20% for 'unfaithful'"
        """
        until = self.until
        if "conjecture" in until:
            relation = f" for {until['relation']}" if "relation" in until else ""
            return f"a counterexample to {until['conjecture']!r}{relation}"
        if "hits" in until:
            return f"{until['hits']:,} model{'' if until['hits'] == 1 else 's'} with a hit of {until['claim']!r}"
        return f"a relative error of {100 * until['relative_error']:g}% for {until['claim']!r}"


class Stop(NamedTuple):
    """A setting ends after `model_count` models. `reason` is "rule" if its rule is met, "models" at the maximum."""

    model_count: int
    reason: Literal["rule", "models"]


def record_stop(store: ResultStore, experiment: str, key: str, stop: Stop) -> None:
    """Create an empty file whose name states the stop. `key` is the result of `StoredRule.compute_key`."""
    with store.convert_errors():
        store.publish(f"{experiment}/{STOPS_DIRECTORY}/{key}-{stop.model_count}-{stop.reason}", b"")


def read_stops(store: ResultStore, experiment: str) -> dict[str, list[Stop]]:
    """Return the recorded stops of an experiment by their key."""
    stops = defaultdict(list)
    for name in store.list_directory(f"{experiment}/{STOPS_DIRECTORY}"):
        if match := _STOP_NAME.fullmatch(name):
            stops[match[1]].append(Stop(int(match[2]), "rule" if match[3] == "rule" else "models"))
    return stops
