import operator
from pathlib import Path

from numba.core.registry import cpu_target

from pipeline.numerics import simd_kernels
from tests.running import ROOT


def test_vector_operators_have_distinct_symbol_names():
    """Kernels that different processes cached are linked by these names."""
    typing_context = cpu_target.typing_context
    vector_type = simd_kernels._vector_type
    operators = [operator.add, operator.sub, operator.mul, operator.truediv, operator.and_, operator.or_, operator.xor]
    typing_context.refresh()
    names = {
        template._overload_func(vector_type, vector_type).__qualname__
        for function in operators
        for template in typing_context.resolve_value_type(function).templates
        if getattr(getattr(template, "_overload_func", None), "__module__", "") == simd_kernels.__name__
    }
    assert len(names) == len(operators)


def test_only_kernel_modules_import_residue_arithmetic():
    importers = [path for path in (ROOT / "pipeline").rglob("*.py") if "residue_kernels" in path.read_text("utf-8")]
    other_packages = [path for path in importers if path.parent != Path(simd_kernels.__file__).parent]
    assert other_packages
    assert [path for path in other_packages if not path.stem.endswith("_kernels")] == []
