"""Reading Parquet files and in-memory tables, whose columns have types."""

import subprocess
import sys
from uuid import UUID

import dask.dataframe
import duckdb
import numpy as np
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pipeline
from pipeline import InputError
from tests.io.tabular.csv_samples import HEADER, ROWS, decode_rows, decode_table

FRAME = pandas.DataFrame(ROWS, columns=HEADER, index=[f"r{index}" for index in range(len(ROWS))])


@pytest.fixture(params=["pandas", "arrow", "parquet", "arrow-backed pandas"])
def convert_frame(request, tmp_path):
    """A function that converts a pandas data frame to one kind of source."""

    def convert(frame):
        if request.param == "pandas":
            return frame
        if request.param == "parquet":
            frame.to_parquet(tmp_path / "rows.data")
            return tmp_path / "rows.data"
        table = pa.Table.from_pandas(frame)
        return table if request.param == "arrow" else table.to_pandas(types_mapper=pandas.ArrowDtype)

    return convert


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_table_gives_its_rows_without_the_index(dtype, convert_frame):
    assert decode_table(pipeline.read_data(convert_frame(FRAME.astype(dtype)))) == (HEADER, ROWS)


def test_polars_table_and_data_give_their_rows():
    for source in (polars.from_pandas(FRAME), pipeline.read_data(FRAME)):
        assert decode_table(pipeline.read_data(source)) == (HEADER, ROWS)


def test_dask_frame_and_its_parquet_file_give_their_rows(tmp_path):
    frame = FRAME.reset_index(drop=True)
    assert decode_table(pipeline.read_data(dask.dataframe.from_pandas(frame, npartitions=3))) == (HEADER, ROWS)
    dask.dataframe.from_pandas(frame, npartitions=1).to_parquet(tmp_path)
    assert decode_table(pipeline.read_data(tmp_path / "part.0.parquet")) == (HEADER, ROWS)


def test_column_after_the_index_column_has_its_values(tmp_path):
    table = pa.Table.from_pandas(FRAME[["smokes"]]).append_column("cough", pa.array(FRAME.cough))
    assert table.column_names == ["smokes", "__index_level_0__", "cough"]
    pq.write_table(table, tmp_path / "rows.parquet")
    for source in (table, tmp_path / "rows.parquet"):
        assert decode_table(pipeline.read_data(source)) == (HEADER, ROWS)


def test_numbers_are_read_as_their_shortest_text():
    table = {"a": [1, np.nan, 2], "b": [True, False, True], "c": [1, "x", True], "d": np.float32([0.1, 0.1, 2])}
    expected = [("1", "True", "1", "0.1"), (None, "False", "x", "0.1"), ("2", "True", "True", "2")]
    assert decode_rows(pipeline.read_data(table)) == expected
    assert decode_rows(pipeline.read_data(pa.table({"d": table["d"]}))) == [row[3:] for row in expected]


def test_declared_categories_are_states(convert_frame):
    region = pandas.Categorical(["NA", "*", None], categories=["NA", "EU", "*"])
    data = pipeline.read_data(convert_frame(pandas.DataFrame({"region": region})))
    assert data.frame["region"] == ("*", "EU", "NA")
    assert decode_rows(data) == [("NA",), ("*",), (None,)]


def test_missing_option_overrides_a_declared_category():
    data = pipeline.read_data({"a": pandas.Categorical(["?", "x"], categories=["?", "x", "y"])}, missing="?")
    assert data.frame["a"] == ("x", "y")


def test_missing_value_may_be_a_category_that_no_row_has():
    model = pipeline.fit({"a": pandas.Categorical(["x", None], categories=["x", "y"])})
    assert model.marginal("a").belief(["x"]) == 0.5


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pandas.PeriodIndex(["2020-01", "2020-02", None], freq="M"), ["2020-01", "2020-02", None]),
        (pandas.IntervalIndex.from_breaks([0, 1, 2]), ["(0, 1]", "(1, 2]"]),
        ([b"s\xed", b"s\xe9", rb"s\xed", b"no"], [r"b's\xed'", r"b's\xe9'", r"b's\\xed'", "no"]),
        ([UUID(int=1), None, UUID(int=2)], [str(UUID(int=1)), None, str(UUID(int=2))]),
    ],
    ids=["period", "interval", "bytes", "uuid"],
)
def test_typed_column_is_read_as_text(values, expected, convert_frame):
    data = pipeline.read_data(convert_frame(pandas.DataFrame({"a": values})))
    assert decode_rows(data) == [(text,) for text in expected]


def test_binned_column_keeps_empty_bins():
    frame = pandas.DataFrame({"a": pandas.cut([1, 5], [0, 2, 4, 6])})
    for source in (frame, pa.Table.from_pandas(frame)):
        assert pipeline.read_data(source).frame["a"] == ("(0, 2]", "(2, 4]", "(4, 6]")


def test_period_column_is_decoded_in_a_process_that_has_not_imported_pandas(tmp_path):
    pandas.DataFrame({"a": pandas.period_range("2020Q1", periods=2, freq="Q")}).to_parquet(tmp_path / "a.parquet")
    script = "import sys, pipeline; print(pipeline.read_data(sys.argv[1]).frame['a'])"
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.parquet"], text=True)
    assert output.strip() == "('2020Q1', '2020Q2')"


def test_database_types_are_read_as_text(tmp_path):
    relation = duckdb.sql(f"""select '{UUID(int=1)}'::uuid a, '{{"k":1}}'::json b, interval 3 day c""")
    relation.write_parquet(str(tmp_path / "a.parquet"))
    assert decode_rows(pipeline.read_data(tmp_path / "a.parquet")) == [
        (str(UUID(int=1)), '{"k":1}', "0 months 3 days 0 ms")
    ]


@pytest.mark.parametrize(
    "cells",
    [pa.array([[1], [2]]), pa.array([{"k": 1}, {"k": 2}]), pa.array([b"\xed", b"\xe9"]).view(pa.string())],
    ids=["list", "record", "invalid text"],
)
def test_unreadable_column_is_rejected_only_if_used(cells):
    table = pa.table({"a": ["x", "y"], "b": cells})
    assert len(pipeline.read_data(table, ["a"])) == 2
    with pytest.raises(InputError, match=r"column 'b', of type .* cannot be read as states"):
        pipeline.read_data(table)


def test_booleans_pooled_with_integers_need_the_spellings_option():
    tables = {"a": [True, False]}, {"a": [1, 0, 0]}
    with pytest.raises(InputError, match=r"table 2: 'a' has the value '1' here and 'True' in table 1; .*--spellings"):
        pipeline.fit(*tables, scopes=["a"])
    marginal = pipeline.fit(*tables, scopes=["a"], spellings="merge").marginal("a")
    assert marginal.belief(["True"]) * 5 == 2


def test_tables_with_no_common_state_are_logged(caplog):
    pipeline.fit({"a": ["yes", "no"]}, {"a": [1, 0]}, scopes=["a"])
    assert "table 2: 'a' shares no state with table 1" in caplog.text


def test_column_with_one_state_and_missing_values_is_logged(caplog):
    pipeline.fit({"ticked": ["x", None]})
    assert "'ticked'" in caplog.text


def test_object_that_is_no_table_is_rejected():
    with pytest.raises(InputError, match=r"data must be a path, .* got int"):
        pipeline.read_data(3)


def test_directory_of_parquet_files_is_one_table(tmp_path):
    frame = pandas.DataFrame({"a": ["x", "y", "y", None], "b": [1, 2, 1, 2], "region": ["01", "01", "02", "02"]})
    frame.to_parquet(tmp_path / "table", partition_cols=["region"])
    (tmp_path / "table" / "_SUCCESS").touch()
    assert decode_rows(pipeline.read_data(tmp_path / "table")) == decode_rows(pipeline.read_data(frame))


def test_directory_that_is_not_one_table_is_rejected(tmp_path):
    with pytest.raises(InputError, match="has no Parquet files"):
        pipeline.read_data(tmp_path)
    for name in "ab":
        pandas.DataFrame({name: ["x", "y"]}).to_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(InputError, match="have different columns"):
        pipeline.read_data(tmp_path)
    (tmp_path / "b.parquet").write_text("a\nx\n")
    with pytest.raises(InputError, match="cannot be read as the Parquet files of one table"):
        pipeline.read_data(tmp_path)
