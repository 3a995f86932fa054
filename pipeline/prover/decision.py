"""The result of deciding a formula under one relation."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pipeline.certificates.rendering import describe_proof_restriction, format_latex, iter_proof_lines, iter_steps
from pipeline.certificates.schema import Certificate
from pipeline.conjectures.formula import Formula
from pipeline.errors import InputError
from pipeline.prover.counterexample import Counterexample

# A proof is named after the first of these rules that it uses.
_PROOF_METHODS = {
    "citation": "citation",
    "copy": "copy",
    "entropy": "entropy",
    "commonality": "commonality",
    "chase": "chase",
    **dict.fromkeys(("composition", "intersection", "weak_transitivity", "chordality"), "graph axioms"),
}
_FILE_SUFFIXES = (".proof.json", ".json", ".dot", ".tex")


def validate_output_files(directory: Path, relation: str | None, force: bool) -> None:
    """Raise InputError if the directory has a file of an earlier decision that `force` does not allow replacing."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"the output directory {directory} is a file; choose another name")
    for suffix in () if force else _FILE_SUFFIXES:
        if (path := directory / f"{relation or 'formula'}{suffix}").exists():
            raise InputError(f"{path} exists; add --force (force=True in Python) to replace it")


class Decision:
    """Whether a formula holds in all finite models under one relation.

    Attributes
    ----------
    formula : str
        The formula.
    relation : str or None
        The relation, or None if the formula names its relations.
    """

    def __init__(
        self,
        formula: Formula,
        relation: str | None,
        evidence: Certificate | Counterexample | None,
        method_notes: Mapping[str, str],
        is_timed_out: bool = False,
    ) -> None:
        self.formula, self.relation = str(formula), relation
        self._certificate = evidence if isinstance(evidence, Certificate) else None
        self._counterexample = evidence if isinstance(evidence, Counterexample) else None
        self._method_notes = method_notes
        self._is_timed_out = is_timed_out and evidence is None
        self._scope = describe_proof_restriction(formula) if self._certificate else None

    @property
    def result(self) -> str:
        """One of "proved", "refuted" and "open"."""
        return "proved" if self._certificate else "refuted" if self._counterexample else "open"

    @property
    def method(self) -> str | None:
        """The method that found the proof or the counterexample, or None if the result is open."""
        if self._certificate:
            rules = {step.rule for step in iter_steps(self._certificate)}
            return next((method for rule, method in _PROOF_METHODS.items() if rule in rules), "axioms")
        return self._counterexample.method if self._counterexample else None

    @property
    def methods_tried(self) -> list[str]:
        """The methods that were run."""
        return list(self._method_notes)

    @property
    def letters(self) -> dict[str, list[str]] | None:
        """The variables of the counterexample that each letter stands for, or None if there is no counterexample."""
        return self._counterexample.letters if self._counterexample else None

    @property
    def certificate(self) -> str | None:
        """The JSON text of the proof, or None if there is no proof."""
        return self._certificate.to_json() if self._certificate else None

    @property
    def counterexample(self) -> Any:
        """The counterexample as a `GeneratingSequence` or a `Dag`, or None if there is none."""
        from pipeline.io.models.files import parse_model

        return parse_model(self._counterexample.format_file()) if self._counterexample else None

    def as_dict(self) -> dict[str, Any]:
        """Return the relation, the result, the method and the letters, and for an open result the methods tried."""
        record: dict[str, Any] = {
            "relation": self.relation,
            "result": self.result,
            "method": self.method,
            "letters": self.letters,
        }
        if self._scope:
            record["scope"] = self._scope
        if self.result == "open":
            record |= {"methods_tried": self.methods_tried, "timed_out": self._is_timed_out}
        return record

    def explain(self) -> str:
        """Return the numbered steps of the proof, the counterexample with its derivation, or the methods tried."""
        return "\n".join(self._iter_lines())

    def _iter_lines(self) -> Iterator[str]:
        if self._certificate:
            yield from iter_proof_lines(self._certificate)
        elif self._counterexample:
            yield from self._counterexample.iter_lines()
        else:
            yield f"No proof and no counterexample was found. Methods tried: {', '.join(self.methods_tried) or 'none'}."
            yield from (
                f"The memory limit stopped {name}: {note}." for name, note in self._method_notes.items() if note
            )

    def write(self, directory: str | PathLike[str], force: bool = False) -> Path | None:
        """Write the certificate or the counterexample, and its explanation as LaTeX.

        Parameters
        ----------
        directory : path
            The output directory, which is created if necessary. The files are named after the relation.
        force : bool, default False
            Replace the files of an earlier decision.

        Returns
        -------
        pathlib.Path or None
            The certificate's or the counterexample's file, or None if the result is open.
        """
        validate_output_files(Path(directory), self.relation, force)
        if self._certificate:
            suffix, text = ".proof.json", self._certificate.to_json()
        elif self._counterexample:
            suffix, text = self._counterexample.suffix, self._counterexample.format_file()
        else:
            return None
        stem = Path(directory, self.relation or "formula")
        stem.parent.mkdir(parents=True, exist_ok=True)
        stem.with_suffix(suffix).write_text(text, encoding="utf-8")
        stem.with_suffix(".tex").write_text(
            format_latex([self.formula, str(self), *self._iter_lines()]), encoding="utf-8"
        )
        return stem.with_suffix(suffix)

    def __repr__(self) -> str:
        outcome = f"{self.result} ({self.method})" if self.method else self.result
        if self._scope:
            outcome += f" for {self._scope}"
        if self._is_timed_out:
            outcome += " (the timeout expired)"
        return f"{self.relation}: {outcome}" if self.relation else outcome
