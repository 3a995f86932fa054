"""Reading tables of counts, and recognising them when the option `counts` is not given."""

import json
import random
from itertools import product

import pandas
import pytest
from typer.testing import CliRunner

import pipeline
from pipeline import InputError
from pipeline.cli.data import app
from tests.io.tabular.csv_samples import decode_rows, make_csv

COUNTS = "soil,seed,n\nclay,up,41\nclay,down,9\nsand,up,14\nsand,down,36\n"


def make_grid(sizes, name):
    rng = random.Random(0)
    rows = [(*cell, rng.randrange(50)) for cell in product(*map(range, sizes))]
    rng.shuffle(rows)
    return make_csv(header=(*"abcd"[: len(sizes)], name), rows=rows)


def test_counts_are_read_without_expanding_rows(read_file):
    data = read_file('a,n\nx,3000000000000\ny,0\n?,2.0\nx,"1,200"\n', counts="n")
    assert decode_rows(data) == [("x",), ("y",), (None,), ("x",)]
    assert data.counts.tolist() == [3 * 10**12, 0, 2, 1200]
    assert data.missing == {"a": 2}


def test_counts_may_have_more_distinct_values_than_a_variable():
    data = pipeline.read_data({"a": ["x"] * 20_000, "n": range(20_000)}, counts="n")
    assert data.case_count == sum(range(20_000))


def test_counts_survive_reading_again_and_conversion_to_pandas(read_file):
    data = read_file(COUNTS, counts="n")
    assert pipeline.read_data(data, ["soil"]).counts.tolist() == [41, 9, 14, 36]
    assert data.to_pandas()["count"].tolist() == [41, 9, 14, 36]


@pytest.mark.parametrize("count", ["-1", "2.5", "", "NA", "1.000", "1e30"])
def test_invalid_count_is_rejected_with_its_line(count, read_file):
    with pytest.raises(InputError, match="line 6: the counts column 'n' has"):
        read_file(f"{COUNTS}loam,up,{count}\n", counts="n")


@pytest.mark.parametrize("counts", [[0, 0], [2**53, 1], [2**62] * 4 + [5]])
def test_total_count_out_of_range_is_rejected(counts):
    with pytest.raises(InputError, match="the sum must be between 1 and"):
        pipeline.read_data({"a": ["x"] * len(counts), "n": counts}, counts="n")


@pytest.mark.parametrize(
    "totals", [",,100\n", "Total,,100\n", "clay,Sum,50\nsand,Sum,50\nSum,up,55\nSum,down,45\nSum,Sum,100\n"]
)
def test_totals_among_counts_are_rejected(totals, read_file):
    with pytest.raises(InputError, match="row of totals"):
        read_file(COUNTS + totals, counts="n")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (COUNTS, "n"),
        (COUNTS.replace(",n", ",plants"), "plants"),
        (COUNTS.removesuffix("sand,down,36\n"), "n"),
        ("Anzahl,a,b\n12,0,0\n7,0,1\n0,1,0\n30,1,1\n", "Anzahl"),
        ('"","a","b","Freq"\n"1","x","u",3\n"2","y","u",1\n"3","x","v",1\n"4","y","v",3\n', "Freq"),
        ("a,b,people,fraction\nx,u,41,0.41\nx,v,9,0.09\ny,u,14,0.14\ny,v,36,0.36\n", "people"),
        ("a,b,n,percent\nx,u,82,41\nx,v,18,9\ny,u,28,14\ny,v,72,36\n", "n"),
        ("a,b,c,n\nx,u,p,41\nx,v,q,9\ny,w,p,14\nz,v,r,36\n", "n"),
        ("colour,count\nred,10\nblue,25\n", "count"),
        (make_grid([2, 3, 4], "w"), "w"),
        (make_grid([8, 7, 6, 5], "w"), "w"),
    ],
    ids=lambda value: value[:20],
)
def test_table_of_counts_is_rejected_unless_an_option_decides(content, name, read_file):
    with pytest.raises(InputError, match=f"--counts {name} .* --categorical {name} "):
        read_file(content)
    assert read_file(content, ignore=name).counts is None
    assert name not in read_file(content, counts=name).frame
    assert name in read_file(content, categorical=name).frame


def test_counts_are_recognised_in_unused_columns_of_any_source(read_file, tmp_path):
    frame = read_file(make_grid([2, 3, 4], "w"), counts="w").to_pandas()
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.parquet", tmp_path / "a [1].csv"):
        with pytest.raises(InputError, match="looks like a table of counts"):
            pipeline.read_data(source, ["a", "b"])


@pytest.mark.parametrize(
    "content",
    [
        ",up,down\nclay,41,9\nsand,14,36\n",
        "soil,up,down\nclay,8,2\nsand,1,6\n",
        ",milk,tea\nmilk,3,1\ntea,1,3\n",
        "smoker,no,yes\n0,41,9\n1,14,36\n",
        '"up" "down"\n"clay" 41 9\n"sand" 14 36\n',
        "eye,black,brown,red\nbrown,68,119,26\nblue,20,84,17\nhazel,15,54,0\n",
    ],
)
def test_two_way_table_is_rejected(content, read_file):
    with pytest.raises(InputError, match=r"two-way table of counts.*--counts.*--categorical"):
        read_file(content, "soil", "seed")


def test_pandas_crosstab_is_rejected():
    frame = pandas.DataFrame({"a": list("xxyy"), "b": list("uvvv")})
    with pytest.raises(InputError, match="two-way table of counts"):
        pipeline.read_data(pandas.crosstab(frame.a, frame.b))


@pytest.mark.parametrize(
    "content",
    [
        "a,b,xor\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n",
        "id,q1,q2\np1,1,5\np2,3,2\np3,4,4\n",
        ",q1,q2\n0,1,5\n1,3,2\n2,4,4\n",
        "id,group,score\n1,x,7\n2,y,9\n3,x,7\n4,y,9\n5,x,9\n",
        COUNTS + "clay,up,41\n",
        "id,group,count\np1,x,7\np2,y,9\np3,x,7\n",
        "id,age,weight,smoker\n" + "".join(f"p{index},{30 + index},{60 + index},{index % 2}\n" for index in range(10)),
    ],
)
def test_cases_with_integer_columns_are_read(content, read_file):
    assert len(read_file(content)) == content.count("\n") - 1


@pytest.mark.parametrize("arguments", [["test", "soil _|_ seed", "--json"], ["fit"]])
def test_command_gives_the_result_of_the_expanded_rows(arguments, tmp_path):
    def run_command(content, *options):
        path = tmp_path / "rows.csv"
        path.write_text(content)
        result = CliRunner().invoke(app, [arguments[0], str(path), *arguments[1:], *options], catch_exceptions=False)
        return json.loads(result.stdout)

    rows = [line.split(",") for line in COUNTS.splitlines()[1:]]
    expanded_rows = [(soil, seed) for soil, seed, count in rows for _ in range(int(count))]
    assert run_command(COUNTS, "--counts", "n") == run_command(make_csv(header=("soil", "seed"), rows=expanded_rows))


@pytest.mark.parametrize("cell", ["<5", "NA", "-", "*"])
def test_table_with_a_suppressed_count_is_recognised(cell, read_file):
    with pytest.raises(InputError, match="looks like a table of counts"):
        read_file(COUNTS.replace(",9\n", f",{cell}\n"), "soil", "seed")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,yes,no\nx,u,10,5\nx,v,20,17\ny,u,30,12\ny,v,40,9\n", "counts in the columns 'yes', 'no'"),
        ("a,b,p\nx,u,0.41\nx,v,0.09\ny,u,0.14\ny,v,0.36\n", "table of proportions"),
        ("a,b,p\nx,u,33.3%\nx,v,33.3%\ny,u,16.7%\ny,v,16.6%\n", "table of proportions"),
    ],
)
def test_grid_with_summary_columns_is_rejected_unless_an_option_decides(content, message, read_file):
    with pytest.raises(InputError, match=message):
        read_file(content, "a", "b")
    assert len(read_file(content, "a", "b", categorical=content.splitlines()[0].split(",")[2])) == 4


@pytest.mark.parametrize(
    "content",
    [
        "a,b,n\nTotal,u,40\nTotal,v,60\nx,u,10\nx,v,20\ny,u,30\ny,v,40\n",
        "a,b,n\nx,All,30\nx,u,10\nx,v,20\ny,All,70\ny,u,30\ny,v,40\n",
        "a,b,sex,n\nx,u,f,4\nx,u,m,6\nx,u,Total,10\ny,v,f,15\ny,v,m,25\ny,v,Total,40\n",
    ],
)
def test_totals_are_rejected_in_any_row_and_column(content, read_file):
    with pytest.raises(InputError, match=r"line \d: this looks like a row of totals"):
        read_file(content, "a", "b", counts="n")


def test_state_named_total_is_read(read_file):
    assert read_file("loss,n\nTotal,10\nPartial,20\nNone,30\n", counts="n").case_count == 60


@pytest.mark.parametrize("options", [{}, {"counts": "n"}])
def test_merged_cells_of_a_pivot_table_are_rejected(options, read_file):
    with pytest.raises(InputError, match="an empty cell of 'a' repeats the value above"):
        read_file("a,b,n\nx,u,10\n,v,20\ny,u,30\n,v,40\n", **options)


def test_counts_of_missing_values_are_read(read_file):
    assert read_file("a,b,n\nx,u,10\n,v,20\ny,u,30\n,u,40\n", counts="n").missing == {"a": 60, "b": 0}
