"""What a run record stores about each experiment: enough to read, replay and report it without the study's code.

The string keys in this module are the result format. Some are also hashed into file names. They must never change,
whatever the Python fields are called.
"""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from pipeline.evaluation.claims import Claim
from pipeline.evaluation.setting import Setting
from pipeline.storage.checksum import Record
from pipeline.storage.ranges import Ranges, merge_ranges
from pipeline.storage.stops import StoredRule

CURRENT_FORMAT = 2
# Format 2 with stopping rules or `keep = "counts"`, which a reader of format 2 would misread. A run record has this
# format only if it uses one of them.
EXTENDED_FORMAT = 3


def serialize_claim(claim: Claim) -> Record:
    """Return the stored form of a claim. The witness is code, so it is not stored.

    The fingerprint of a user-defined study includes this record, so a field added after format 2 is omitted if unset.
    """
    optional_fields = {"nominal": claim.nominal_key} if claim.nominal_key else {}
    return optional_fields | {
        "name": claim.name,
        "kind": claim.kind,
        "text": claim.text,
        "cases": claim.cases,
        "when": dict(claim.when),
        "needs": claim.needs,
        "example": claim.example,
        "bounds": None if claim.bounds is None else list(claim.bounds),
        "of_graph": claim.of_graph,
    }


def deserialize_claim(record: Record) -> Claim:
    bounds = record["bounds"]
    return Claim(
        name=record["name"],
        kind=record["kind"],
        text=record["text"],
        cases=record["cases"],
        when=record["when"],
        needs=record["needs"],
        example=record["example"],
        bounds=None if bounds is None else (bounds[0], bounds[1]),
        of_graph=record["of_graph"],
        nominal_key=record.get("nominal", ""),
    )


@dataclass
class StoredSetting:
    """The values of one setting, and which of its models should exist."""

    values: dict[str, Any]  # of every config key
    file_digest: str | None = None  # of the model file or graph file
    graph_text: str | None = None  # the text of the graph file
    variable_count: int | None = None  # the number of variables in each model
    ignored_keys: list[str] = field(default_factory=list)  # keys that have no effect in this setting
    random_parts: list[str] = field(
        default_factory=list
    )  # what is random: "graph", "numbers", and "draws" by the study
    requested_count: int = 0  # the number of models that the latest run requested
    stored_ranges: Ranges = field(default_factory=list)  # the models that were already stored when that run started
    obsolete_reason: str | None = None  # why the current generator does not reproduce the stored models
    format_1_extents: list[list[int]] = field(default_factory=list)  # consecutive (stop, shard size) pairs
    rule: StoredRule | None = None  # if there is one, `requested_count` is a maximum

    def to_record(self) -> Record:
        return {
            "values": self.values,
            "digest": self.file_digest,
            "graph": self.graph_text,
            "variables": self.variable_count,
            "ignored": self.ignored_keys,
            "chance": self.random_parts,
            "wanted": self.requested_count,
            "kept": self.stored_ranges,
            "retired": self.obsolete_reason,
            "extents": self.format_1_extents,
        } | ({"rule": self.rule.to_record()} if self.rule else {})

    @classmethod
    def from_record(cls, record: Record) -> "StoredSetting":
        return cls(
            values=record["values"],
            file_digest=record["digest"],
            graph_text=record["graph"],
            variable_count=record["variables"],
            ignored_keys=record["ignored"],
            random_parts=record["chance"],
            requested_count=record["wanted"],
            stored_ranges=[(start, stop) for start, stop in record["kept"]],
            obsolete_reason=record["retired"],
            format_1_extents=record["extents"],
            rule=StoredRule.from_record(record["rule"]) if "rule" in record else None,
        )

    @property
    def min_count(self) -> int:
        """The earliest point at which a stopping rule may end the setting. It never discards earlier results."""
        return self.stored_ranges[-1][1] if self.stored_ranges else 0

    @property
    def expected_ranges(self) -> Ranges:
        """The models that were requested or previously stored."""
        if self.rule and self.requested_count:  # a rule is evaluated on consecutive models
            return [(0, max(self.requested_count, self.min_count))]
        return merge_ranges([(0, self.requested_count), *self.stored_ranges])

    @property
    def effective_values(self) -> dict[str, Any]:
        """The values, with None for each key that has no effect."""
        return self.values | dict.fromkeys(self.ignored_keys)


@dataclass
class StoredExperiment:
    """An experiment's entry in a run record."""

    fixed_values: dict[str, Any]  # the values that may never change: "study", "version", "seed" and "keep"
    model_type_name: str  # the name of the model type
    study_keys: list[str]  # the study's keys, which do not change a model
    claim_records: list[Record]  # as `serialize_claim` returns them
    tables: list[str]
    has_statements: bool  # whether the study returns verdicts, even if they are not stored
    limit: int  # in megabytes
    about: str = ""
    fingerprint: dict[str, str] = field(default_factory=dict)  # the fingerprint of a user-defined study; never executed
    conjectures: dict[str, str] = field(default_factory=dict)
    axes: list[list[str]] = field(default_factory=list)
    settings: list[StoredSetting] = field(default_factory=list)
    format: int = CURRENT_FORMAT  # 1 until a migration starts
    format_1: Record | None = None  # what is needed to parse shard metadata of format 1

    def to_record(self) -> Record:
        return {
            "fixed": self.fixed_values,
            "kind": self.model_type_name,
            "asking": self.study_keys,
            "claims": self.claim_records,
            "tables": self.tables,
            "has_statements": self.has_statements,
            "limit": self.limit,
            "about": self.about,
            "source": self.fingerprint,
            "conjectures": self.conjectures,
            "axes": self.axes,
            "settings": [setting.to_record() for setting in self.settings],
            "format": self.format,
            "format_1": self.format_1,
        }

    @classmethod
    def from_record(cls, record: Record) -> "StoredExperiment":
        return cls(
            fixed_values=record["fixed"],
            model_type_name=record["kind"],
            study_keys=record["asking"],
            claim_records=record["claims"],
            tables=record["tables"],
            has_statements=record["has_statements"],
            limit=record["limit"],
            about=record["about"],
            fingerprint=record["source"],
            conjectures=record["conjectures"],
            axes=record["axes"],
            settings=[StoredSetting.from_record(setting) for setting in record["settings"]],
            format=record["format"],
            format_1=record["format_1"],
        )

    @property
    def needs_extended_format(self) -> bool:
        """Whether a run record with this experiment must have the format `EXTENDED_FORMAT`."""
        return self.fixed_values["keep"] == "counts" or any(setting.rule for setting in self.settings)

    def load_claims(self) -> list[Claim]:
        return [deserialize_claim(record) for record in self.claim_records]

    def describe_inputs(self, number: int) -> Record:
        """Return everything that determines the rows of a setting. Each Parquet footer contains it."""
        setting = self.settings[number]
        return self.fixed_values | {
            "source": _hash_json(self.fingerprint) if self.fingerprint else None,
            "values": {key: value for key, value in setting.values.items() if value is not None},
            "file": setting.file_digest,
            "retired": bool(setting.obsolete_reason),
        }

    def compute_identity(self, number: int) -> str:
        """Return the digest of a setting's number and inputs, which is part of each shard's name."""
        return _hash_json([number, self.describe_inputs(number)])[:16]

    def load_setting(self, number: int, file_text: str | None = None) -> Setting:
        """Return a setting in the form that is evaluated. `file_text` is the text of its model file, if it has one."""
        stored = self.settings[number]
        return Setting(
            number,
            generator_values={key: value for key, value in stored.values.items() if key not in self.study_keys},
            study_values={key: stored.values[key] for key in self.study_keys},
            seed=self.fixed_values["seed"],
            keep=self.fixed_values["keep"],
            limit=self.limit,
            file_text=stored.graph_text or file_text,
        )

    def can_regenerate(self, number: int) -> bool:
        """Return whether the generator reproduces a setting's models without a model file or stored rows."""
        setting = self.settings[number]
        return not setting.obsolete_reason and (setting.file_digest is None or setting.graph_text is not None)

    def has_all_rows(self, number: int) -> bool:
        """Return whether the table `models` has a row for each model of a setting, and not only for the examples."""
        return self.fixed_values["keep"] != "counts" or not self.can_regenerate(number)


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
