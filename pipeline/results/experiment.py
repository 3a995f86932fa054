"""The public objects for reading a result directory."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pipeline.cluster.parallel import WorkerOptions
from pipeline.errors import InputError, format_suggestion
from pipeline.results.findings import Finding, compute_finding
from pipeline.results.reader import ExperimentReader
from pipeline.storage.inventory import VerificationLevel
from pipeline.storage.manifest import read_manifest, read_runs
from pipeline.storage.result_store import ResultStore
from pipeline.storage.shards import METADATA_DIRECTORY
from pipeline.utils import notebook
from pipeline.utils.arguments import validate_arguments
from pipeline.utils.text import format_number_ranges, pluralize

if TYPE_CHECKING:
    import pandas
    import xarray

    from pipeline.results.outcomes import ConjectureOutcomes, Outcomes


class Experiment(ExperimentReader):
    """The results of one experiment. No method changes the result directory.

    Attributes
    ----------
    name : str
        The name of the experiment in the config.
    study : str
        The name of its study.
    settings : list of dict
        The parameter values of each setting. A parameter that has no effect in a setting is None.
    """

    def __dir__(self) -> list[str]:
        """List the public interface. The other attributes serve the report and the commands."""
        attributes = ["name", "study", "settings", "finished"]
        readers = ["summary", "compare_settings", "dataset", "dataframe", "model"]
        return [*attributes, *readers, "refute", "conjectures", "structures"]

    def summary(self) -> "xarray.Dataset":
        """Return the counts, rates and 95% intervals of each setting, from the stored aggregates.

        Returns
        -------
        xarray.Dataset
            A dataset with one dimension for each grid axis. Each claim has the variables `NAME_tried`, `_premise`,
            `_hits`, `_rate`, `_low` and `_high`. Each conjecture has `NAME_RELATION_models`, `_premise`, `_refuted`
            and `_undecided`. A grid point that was never run has `setting` -1. With `until`, `stopped_by` is
            "rule", "models" for a setting that reached the maximum first, or "unfinished".
        """
        from pipeline.results.summary import build_summary

        return build_summary(self)

    def compare_settings(self, claim: str, by: str) -> Any:
        """Estimate how the rate or mean of a claim differs between the values of a key.

        The interval is paired if the two settings share their models and the rows of those models are stored.

        Parameters
        ----------
        claim : str
            The name of a claim, such as `"unfaithful"`.
        by : str
            A key that has several values. Each later value is compared with the first in the config.

        Returns
        -------
        pandas.DataFrame
            A row for each later value and each combination of the other axes. `difference` is the later rate minus
            the first, `low` and `high` are its 95% interval, and `paired` says whether that interval is paired.
        """
        from pipeline.results.comparison import compare_along_axis

        return compare_along_axis(self, claim, by).to_dataframe()

    def refute(
        self,
        formula: str,
        relation: str | None = None,
        *,
        client: Any = None,
        workers: int | None = None,
        scheduler: str | None = None,
        cluster: Mapping[str, Any] | None = None,
    ) -> "Outcomes":
        """Evaluate a formula on every model, and find a smallest counterexample.

        Parameters
        ----------
        formula : str
            A formula such as `"a _|_ b | C => a _|_ b"`, or the name of a standard one such as `"composition"`.
        relation : str, optional
            The relation to evaluate. By default each relation of the model type is evaluated.
        client, workers, scheduler, cluster : optional
            Where to compute, as for `pipeline.run`. By default only a long job starts local worker processes.

        Returns
        -------
        Outcomes
            A mapping from each relation to its `Outcome`.
        """
        from pipeline.results.refutation import refute_formula

        return refute_formula(self, formula, relation, WorkerOptions(workers, scheduler, cluster, client))

    def conjectures(self) -> "ConjectureOutcomes":
        """Return the outcomes of the conjectures that the config names.

        The counts come from the cache that a run writes. Shards that it lacks are evaluated in this process.

        Returns
        -------
        ConjectureOutcomes
            A dict with the `Outcomes` of each conjecture, by its name.
        """
        from pipeline.results.conjectures import get_conjecture_outcomes
        from pipeline.results.outcomes import ConjectureOutcomes

        return ConjectureOutcomes(get_conjecture_outcomes(self))

    def structures(
        self,
        relation: str | None = None,
        up_to_renaming: bool = False,
        *,
        client: Any = None,
        workers: int | None = None,
        scheduler: str | None = None,
        cluster: Mapping[str, Any] | None = None,
    ) -> Any:
        """List the distinct independence structures of the models.

        Parameters
        ----------
        relation : str, optional
            The relation. The default is `independent` for networks and `factorizes` for sequences.
        up_to_renaming : bool
            Whether to merge structures that differ only by a permutation of the variables.
        client, workers, scheduler, cluster : optional
            Where to compute, as for `pipeline.run`. By default only a long job starts local worker processes.

        Returns
        -------
        pandas.DataFrame
            A row for each structure, with its model count, the address of a smallest model, and its classes.
            `attrs["undecided"]` and `attrs["undefined"]` count the models that were skipped.
        """
        from pipeline.results.structures import take_census

        return take_census(self, relation, WorkerOptions(workers, scheduler, cluster, client)).to_dataframe(
            up_to_renaming
        )

    def compute_findings(self, settings: Sequence[int] | None = None) -> list[Finding]:
        """Return the finding of each claim, pooled over `settings` or by default over all."""
        return [compute_finding(self, claim, settings) for claim in self.claims]

    def list_violations(self) -> list[str]:
        """Return a message for each violated theorem."""
        messages = []
        for claim in self.claims:
            if claim.kind == "theorem" and self.total.get_claim(claim.name).sums["hits"]:
                result = compute_finding(self, claim)
                times = pluralize(result.hits, "time")
                messages.append(
                    f"{self.name}: '{claim.text}' fails {times}, first for the model {result.first_address}"
                )
        return messages

    def format_headline(self) -> str:
        """Return one line that counts the models and statements, and those that the rates exclude."""
        statuses, statements = self.status_counts, self.total.statements
        parts = [f"{pluralize(sum(statuses.values()), 'model')} in {pluralize(len(self.settings), 'setting')}"]
        if statements["checked"]:
            parts.append(pluralize(statements["checked"], "statement"))
        if statements["rounded"]:
            parts.append(f"{pluralize(statements['rounded'], 'statement')} left out as holding only up to rounding")
        if statuses["undefined"]:
            parts.append(f"{pluralize(statuses['undefined'], 'model')} undefined")
        if statuses["too_large"]:
            detail = (
                f" ({pluralize(statements['unchecked'], 'statement')} unchecked)" if statements["unchecked"] else ""
            )
            parts.append(f"{pluralize(statuses['too_large'], 'model')} too large{detail}")
        if not self.finished:
            bound = "at most " if self.shard_status.undecided else ""
            parts.append(f"UNFINISHED: {bound}{pluralize(self.missing_counts.total(), 'model')} to go")
        return ", ".join(parts)

    def list_caveats(self) -> list[str]:
        """Return the warnings that a reader needs before quoting these results."""
        settings = self.record.settings
        caveats = self._describe_stopping_rules()
        if self.shard_status.needs_migration:
            caveats.append(
                "These rows are from release 0.1.0, which had the faults that the changelog lists; "
                "`pipeline run CONFIG --migrate` checks the same models again."
            )
        for reason in dict.fromkeys(setting.obsolete_reason for setting in settings if setting.obsolete_reason):
            indices = ", ".join(
                str(index) for index, setting in enumerate(settings) if setting.obsolete_reason == reason
            )
            caveats.append(f"The models of setting {indices} are not those of today's generator: {reason}.")
        if paths := self.shard_status.foreign_files:
            caveats.append(
                f"{pluralize(len(paths), 'file')} in the table directories, such as {paths[0]}, came from another "
                "source and did not count; the next run moves them to _aside/."
            )
        return caveats

    def _describe_stopping_rules(self) -> list[str]:
        """Return a sentence for each rule and outcome, which names the settings that have it."""
        groups: dict[tuple[str, str], list[int]] = {}
        for index, (setting, reason) in enumerate(zip(self.record.settings, self.stop_reasons)):
            if setting.rule:
                groups.setdefault((setting.rule.describe(), reason), []).append(index)
        sentences = []
        for (target, reason), indices in groups.items():
            counts = [self.aggregates[index].models.total() for index in indices]
            models = pluralize(max(counts), "model")
            if min(counts) < max(counts):
                models = f"{min(counts):,} to {models}"
            outcome = {
                "rule": f"stopped after {models}, having reached {target}",
                "models": f"reached the maximum of {models} before {target}",
                "unfinished": f"did not yet reach {target}, after {models}",
            }[reason]
            subject = format_number_ranges("setting", indices)
            sentences.append(f"{subject[0].upper()}{subject[1:]} {outcome}.")
        if groups and len({aggregate.models.total() for aggregate in self.aggregates}) > 1:
            sentences.append("A pooled figure gives more weight to the settings that stopped later.")
        return sentences

    def __repr__(self) -> str:
        return f"Experiment {self.name!r} ({self.study}): {self.format_headline()}"

    def _repr_html_(self) -> str:
        result_header = "result, pooled over the settings" if len(self.settings) > 1 else "result"
        rows = [
            (row.claim.text, row.claim.condition, row.claim.kind, f"{row.premise:,} {row.claim.cases}", row.result)
            for row in self.compute_findings()
            if row.tried
        ]
        table = notebook.render_table(["claim", "if", "kind", "over", result_header], rows)
        return notebook.stack_vertically(repr(self), *self.list_caveats(), table)


class Results(Mapping[str, Experiment]):
    """A mapping from the name of each experiment in a result directory to its `Experiment`."""

    def __init__(self, store: ResultStore, verification: VerificationLevel = "size") -> None:
        manifest = read_manifest(store)
        if not manifest.experiments:
            raise InputError(f"{store.display_name} holds no results; give the directory that `pipeline run` wrote")
        self.store = store
        self.format = manifest.format
        self.run_number = manifest.number  # of the latest run
        self._experiments = {
            name: Experiment(store, name, record, verification) for name, record in manifest.experiments.items()
        }

    def __dir__(self) -> list[str]:
        """List the public interface. The other attributes serve the report and the commands."""
        return ["finished", "runs", "model", "to_pandas", "get", "items", "keys", "values"]

    def __getitem__(self, name: str) -> Experiment:
        if name not in self._experiments:
            raise _UnknownExperiment(
                f"{self.store.display_name} has no experiment {name!r}{format_suggestion(name, self)}"
            )
        return self._experiments[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._experiments)

    def __len__(self) -> int:
        return len(self._experiments)

    @property
    def finished(self) -> bool:
        """Whether every experiment is finished."""
        return all(experiment.finished for experiment in self.values())

    @property
    def runs(self) -> list[dict[str, Any]]:
        """The dates, config, input digests and package versions of each run."""
        return read_runs(self.store)

    def model(self, address: str) -> Any:
        """Load one model exactly.

        Parameters
        ----------
        address : str
            `EXPERIMENT/SETTING/MODEL`, such as `"coarse/5/417"`.

        Returns
        -------
        Network or GeneratingSequence
        """
        experiment, setting, index = self.locate(address)
        return experiment.model(setting, index)

    def to_pandas(self) -> "pandas.DataFrame":
        """List the experiments in a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each experiment, with its name, its study, its numbers of settings and of models so far, and
            whether it is finished.
        """
        import pandas

        rows = [
            (
                name,
                experiment.study,
                len(experiment.settings),
                sum(experiment.status_counts.values()),
                experiment.finished,
            )
            for name, experiment in self.items()
        ]
        return pandas.DataFrame(rows, columns=["experiment", "study", "settings", "models", "finished"])

    def locate(self, address: str) -> tuple[Experiment, int, int]:
        """Return the experiment, the setting index and the model index of `address`."""
        if not (match := re.fullmatch(r"([^/]+)/(\d{1,18})/(\d{1,19})", address.strip())):
            raise InputError(
                f"{address!r} is not an address; write EXPERIMENT/SETTING/MODEL, such as {next(iter(self))}/0/0"
            )
        return self[match[1]], int(match[2]), int(match[3])

    def describe_unrecorded_experiments(self) -> list[str]:
        """Return a warning for each experiment directory that the latest run record lacks, as after a merge."""
        store = self.store
        with store.convert_errors():
            candidates = [
                name for name in store.list_directory("") if name not in self and re.fullmatch(r"[^_.][^.]*", name)
            ]
            names = [
                name
                for name in candidates
                if store.filesystem.exists(store.resolve_path(f"{name}/{METADATA_DIRECTORY}"))
            ]
        return [f"{name}/ holds results that no run record names; run its config again to add them" for name in names]

    def __repr__(self) -> str:
        return "\n".join(
            [f"Results in {self.store.display_name}", *(f"  {experiment!r}" for experiment in self.values())]
        )

    def _repr_html_(self) -> str:
        sections = (notebook.Html(experiment._repr_html_()) for experiment in self.values())
        return notebook.stack_vertically(f"Results in {self.store.display_name}", *sections)


class _UnknownExperiment(InputError, KeyError):
    __str__ = InputError.__str__


@validate_arguments()
def open_results(directory: str | os.PathLike[str], verify: bool = False) -> Results:
    """Open a result directory for reading. It may be unfinished.

    Parameters
    ----------
    directory : str or path
        A local path or an `s3://` URL.
    verify : bool
        Whether to read every file, and count only the shards whose checksums match. By default only the file sizes
        are compared.

    Returns
    -------
    Results
        A mapping from experiment names to experiments.
    """
    return Results(ResultStore(directory), "all" if verify else "size")
