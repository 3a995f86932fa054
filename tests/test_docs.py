"""The examples on every page of the manual run, and give the output that the page shows."""

import doctest
import re
import shlex
import shutil
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest

from pipeline.cluster.connect import parse_cluster_config
from pipeline.config.reader import read_config
from pipeline.config.reference_page import render_reference_page
from pipeline.io.models.files import parse_model
from tests.running import ROOT, run_command

PAGES = {path.stem: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
# The docstring examples run with `--doctest-modules`, and tests/test_findings.py checks the findings.
PAGES_TESTED_ELSEWHERE = {"api", "findings"}
# A fenced block, and the `text` block that directly follows it.
BLOCK_PATTERN = re.compile(r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.S | re.M)


class Block(NamedTuple):
    language: str
    text: str
    expected_output: str

    @property
    def commands(self):
        return re.findall(r"^pipeline .*", self.text, re.M) if self.language == "sh" else []

    @property
    def is_doctest(self):
        return self.language == "python" and self.text.startswith(">>>")


def parse_blocks(page):
    return [Block(*groups) for groups in BLOCK_PATTERN.findall(PAGES[page])]


def extract_blocks(page, language):
    return [block.text for block in parse_blocks(page) if block.language == language]


def has_examples(page):
    return any(block.commands or block.is_doctest for block in parse_blocks(page))


def contains_excerpt(output, excerpt):
    """Test whether `output` contains the whole lines of `excerpt`. Spacing is ignored, and `...` matches any text."""
    output, excerpt = (
        "\n".join(["", *(" ".join(line.split()) for line in text.splitlines()), ""]) for text in (output, excerpt)
    )
    return doctest.OutputChecker().check_output(f"...{excerpt}...", output, doctest.ELLIPSIS)


def run_commands(block, fresh):
    """Run the commands of `block`, and compare the output of the last one."""
    for line in block.commands:
        process = run_command(*shlex.split(line, comments=True)[1:], status=int("exits 1" in line), fresh=fresh)
    if block.expected_output:
        assert contains_excerpt(process.stdout, block.expected_output), process.stdout


def run_doctest(block, namespace, page):
    examples = doctest.DocTestParser().get_doctest(block.text, namespace, page, None, 0)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples, clear_globs=False)
    assert not results.failed
    namespace.update(examples.globs)


@pytest.mark.parametrize("page", sorted(filter(has_examples, PAGES.keys() - PAGES_TESTED_ELSEWHERE)))
def test_page_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in parse_blocks(page):
        if block.commands:
            run_commands(block, fresh=page == "README")
        elif block.is_doctest:
            run_doctest(block, namespace, page)
        elif file_name := re.match(r"# ([\w-]+\.(?:toml|py))\b", block.text):
            Path(file_name[1]).write_text(block.text, encoding="utf-8")


@pytest.mark.parametrize(
    ("excerpt", "expected"),
    [("b   2", True), ("a 1\n...\nd 4", True), ("b 3", False), ("b", False), ("a 1\nc 3", False)],
)
def test_excerpt_must_match_whole_consecutive_lines(excerpt, expected):
    assert contains_excerpt("a 1\nb 2  \nc 3\nd 4\n", excerpt) is expected


def test_every_output_in_readme_is_compared():
    compared_count = sum(bool(block.commands and block.expected_output) for block in parse_blocks("README"))
    assert compared_count == PAGES["README"].count("```text") > 0


def test_readme_lists_every_page():
    table = PAGES["README"].partition("## Manual")[2]
    assert set(re.findall(r"\(docs/([\w-]+)\.md\)", table)) == PAGES.keys() - {"README"}


def test_documented_configs_and_model_files_are_valid():
    assert len(read_config(tomllib.loads(extract_blocks("running", "toml")[0])).experiments["sparse"].settings) == 6
    assert parse_cluster_config(tomllib.loads(extract_blocks("clusters", "toml")[0])["cluster"]).jobs > 1
    assert all(len(parse_model(text).frame) for text in extract_blocks("models", "json") if '"sequence"' in text)


def test_links_lead_to_pages_and_headings():
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (ROOT / ("" if page == "README" else "docs") / (path or f"{page}.md")).resolve()
            headings = re.findall(r"^#+ (.*)", PAGES.get(target.stem, ""), re.M)
            anchors = ["", *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)]
            assert target.exists(), (page, path)
            assert anchor in anchors, (page, path, anchor)


def test_studies_page_is_current():
    assert PAGES["studies"] == render_reference_page(), "run: make docs"
