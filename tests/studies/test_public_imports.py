"""The built-in studies use only what a user-defined study can use."""

import ast

import pytest

from pipeline import batch
from tests.running import ROOT

PUBLIC_MODULES = {
    "pipeline",
    "pipeline.batch",
    "pipeline.errors",
    "pipeline.probability.batch",
    "pipeline.belief.batch",
    "pipeline.belief.operators",
    "pipeline.studies",
}


@pytest.mark.parametrize("path", sorted((ROOT / "pipeline" / "studies").glob("*.py")), ids=lambda path: path.stem)
def test_study_imports_only_public_modules(path):
    modules = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            modules.add(node.module)
        elif isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
    assert {module for module in modules if module.split(".")[0] == "pipeline"} <= PUBLIC_MODULES


def test_batch_exports_exactly_its_public_names():
    assert set(batch.__all__) == {name for name in vars(batch) if not name.startswith("_")}
