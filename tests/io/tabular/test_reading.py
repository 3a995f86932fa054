"""Reading delimited text files."""

import csv
import gzip
import io
import random

import duckdb
import pytest

import pipeline
from pipeline import InputError
from pipeline.io.tabular import delimited
from tests.io.tabular.csv_samples import HEADER, ROWS, decode_rows, decode_table, make_csv

EQUIVALENT_FILES = {
    "clean": make_csv(),
    "semicolons, a byte-order mark and CRLF": "\ufeff" + make_csv(";", "\r\n"),
    "tabs": make_csv("\t", missing="N/A"),
    "bars": make_csv("|", missing="NaN"),
    "old line ends": make_csv(line_end="\r"),
    "mixed line ends": make_csv().replace("\n", "\r\n", 3),
    "doubled line ends": make_csv(line_end="\r\r\n"),
    "no last line end": make_csv().rstrip("\n"),
    "quotes": make_csv(cell='"{}"', missing="?"),
    "spaces": make_csv(cell="  {}\u00a0 "),
    "spaces around quotes": make_csv(cell='   "{}" '),
    "a title": "Survey\n" + make_csv(),
    "a title with separators": "Survey;\n;\n" + make_csv(";"),
    "a title over row names": "Survey\n" + make_csv(row_label=lambda index: str(index or "")),
    "a title with a comma": "Survey, 2024\n\n" + make_csv(),
    "a long title": "Survey, ward 3, March, draft\n\n" + make_csv(),
    "a long title and no gap": "Survey, ward 3, March, draft\n" + make_csv(),
    "a title with another separator": "Survey, 2024\n" + make_csv(";"),
    "export details": "Source,clinic\nExported,today\n\n" + make_csv(),
    "comments": "# made by a script\n# twice\n" + make_csv(),
    "Excel's hint": "sep=;\n" + make_csv(";"),
    "empty rows": "\n" + make_csv().replace("\n", '\n\n  \n,\n,,,\n"",""\n', 2) + "\n,\n",
    "R's write.csv": make_csv(cell='"{}"', missing="NA", row_label=lambda index: f'"{index or ""}"'),
    "R's write.table": make_csv(" ", cell='"{}"', missing="NA", row_label=lambda n: f'"{n}"').removeprefix('"0" '),
    "pandas, saved twice": make_csv(row_label=lambda index: str(index or "Unnamed: 0")),
    "pandas, saved three times": make_csv(row_label=lambda n: f"{n},{n},{n}" if n else ",Unnamed: 0.1,Unnamed: 0"),
    "pandas, with joined tables": make_csv(row_label=lambda index: str((index - 1) % 5) if index else ""),
    "pandas, with joined rows": make_csv(row_label=lambda index: "0" if index else ""),
    "an empty first column": ",Survey,\n" + make_csv(row_label=lambda index: ""),
    "a separator after each row": make_csv(line_end=",\n"),
    "a separator after each row but the header": make_csv(line_end=",\n").replace(",\n", "\n", 1),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_file_variant_gives_the_clean_table(variant, read_file):
    assert decode_table(read_file(EQUIVALENT_FILES[variant])) == (HEADER, ROWS)


TITLED = "Survey\n\n" + make_csv()  # its last line is 23
THREE_COLUMNS = "a,b,c\n" + "x,u,0\ny,v,1\n" * 10  # its last line is 21
HEIGHTS = make_csv(header=("a", "height"), rows=[("x", f"1.{60 + i}") for i in range(20)])
INVALID_FILES = [
    (TITLED + "\nyes,no,no\n", "line 25: this row has 3 cells, but the header on line 3 has 2"),
    (TITLED + "yes\n" + "no,no\n", "line 24: this row has 1 cell,"),
    (TITLED + ",,,no\n", "line 24: this row has 4 cells"),
    ("a,b\nx,y,z\n", "line 2: this row has 3 cells"),
    ("a,b\nx,y,z\nx,y,z\nu,v,w\n", "line 2: this row has 3 cells"),
    ("a,b,c\nx,y\nu,v\n", "line 2: this row has 2 cells"),
    (TITLED + '"yes,no\nno,no\n', "line 24: .*quotation mark"),
    (TITLED + 'yes,"no\nno,no\n', "line 24: .*quotation mark"),
    (TITLED + 'yes,"no"x\n', "line 24: .*quotation mark"),
    (TITLED + 'yes,"no\nno,no"\n', "line 24: a value of 'cough' spans several lines"),
    ("Survey\n\na, a\nx,y\n", "line 3: the column 'a' is named twice"),
    ("a,,c\nx,y,z\nu,v,w\n", "line 2: 'y' is in column number 2, which has no name"),
    ((TITLED + "sí,no\n").encode("cp1252"), "line 24: this is not UTF-8"),
    (TITLED.encode("utf-16"), "line 1: this is not UTF-8"),
    (TITLED.encode("utf-16-le"), "line 1: this is not UTF-8"),
    (HEIGHTS, "line 2: the column 'height' seems to hold measurements such as '1.60'"),
    (HEIGHTS.replace(",", ";").replace(".", ","), "line 2: the column 'height' seems to hold measurements"),
    (make_csv(rows=[("x", 20 + i % 60) for i in range(500)]), "line 2: the column 'cough' seems to hold measurements"),
    (make_csv(rows=[("x", f"p{i}") for i in range(10_002)]), "the column 'cough' seems to hold identifiers"),
    (TITLED + "Yes,01\n", "line 24: 'smokes' has the value 'Yes' here and 'yes' in .*line 4; .*--spellings"),
    (TITLED + "yes,1.0\n", "line 24: 'cough' has the value '1.0' here and '01' in .*line 5"),
    (TITLED + "yes,１\n", "line 24: 'cough' has the value '１' here and '01'"),
    (TITLED + "Total,20\n,\n", "line 24: this looks like a row of totals"),
    ("a,b,c\n,mg,\n" + "x,1,u\ny,2,v\n" * 9, "line 2: this looks like a row of units"),
    (make_csv(header=ROWS[0]), "line 1: this looks like a row of values"),
    (TITLED + make_csv(), "line 24: this looks like a second header"),
    (TITLED + 2 * make_csv(), "line 24: the header is repeated"),
    (TITLED + 2 * ("\ufeff" + make_csv()), "line 24: the header is repeated"),
    (TITLED + make_csv(header=("Smokes", "COUGH")), "line 24: this looks like a second header"),
    (TITLED + make_csv(header=HEADER[::-1]), "line 24: this looks like a second header"),
    (TITLED + "\n" + make_csv(header=("drinks", "fever")), "line 25: this looks like a second header"),
    (TITLED + make_csv(header=("smokes", "fever")), "line 24: .* a second header"),
    (THREE_COLUMNS + THREE_COLUMNS.replace("a,b,c", "a,q,c"), "line 22: .* a second header"),
    (THREE_COLUMNS + ",,\np,q,\nx,u,\ny,v,\n", "line 23: .* a second header"),
    (",a,b\n0,x,u\n1,y,v\n2,x,v\n3,y,u\n\n,p,q\n0,x,u\n1,y,v\n", "line 7: .* a second header"),
    (TITLED + "yes,No", "line 24: the file may be truncated, .* at 'No', and other rows have 'None'"),
    (THREE_COLUMNS + "x,u", "line 22: this row has 2 cells, .*the file is truncated"),
    (make_csv(header=("", "cough")), "line 1: the first column has no name, but values such as 'yes' are repeated"),
    ("Unnamed: 0,b\n" + "0,x\n1,y\n1,x\n" * 5, "line 1: the first column has no name"),
    (TITLED + ",\nSource: the clinic,\n", "line 25: this looks like a footnote"),
    (TITLED + '"Asked in May, by post",\n', "line 24: this looks like a footnote"),
    ("a,b,c\n" + "x,0,1\ny,1,2\n" * 9 + ",9,27\n", "line 20: .* totals, because it has the sums of 'b' and 'c'"),
    ("dose, mg;b\n" + "1,5;x\n2,5;y\n" * 9, "line 1: both ',' and ';' split the rows evenly"),
    ("dose\n" + "1,5\n2,5\n" * 9, "line 2: this looks like a row of values"),
    (TITLED + "yes\u200b,01\n", "line 24: 'smokes' has the value .* here and 'yes'"),
    ("a,b\nvery good,x\nvery\u00a0good,y\n", "line 3: 'a' has the value .* here and 'very good'"),
    ("a,b\n-1,x\n\N{MINUS SIGN}1,y\n", "line 3: 'a' has the value .* here and '-1'"),
    ("a,Unnamed: 1\nx,y\nu,v\n", "line 2: 'y' is in column number 2, which has no name"),
    ("a,b\nx,\ny,?\n", "the column 'b' has no value"),
    ("a,b\n", "no row below"),
    ("\n", "the file is empty"),
    (TITLED + "\nWard 2,\n" + make_csv(header=("drinks", "fever")), "line 26: .* a second header"),
    (TITLED + "yes,*\n", r"line 24: the column 'cough' has the value '\*', .*Tetrad; use --missing"),
    (TITLED + ".,01\n", r"line 24: the column 'smokes' has the value '\.', .*SPSS.*--missing"),
    ("a,b\nTRUE,x\nFALSE,y\n1,y\n", "line 4: 'a' has the value '1' here and 'TRUE'"),
    ("A,B\n" + "A,A\nA,B\nB,A\nB,B\n" * 5, "line 1: this looks like a row of values.*--header"),
    ("a,b\n2,2\n" + "0,1\n1,0\n" * 600 + "2,0\n", "line 2: .*number of states, but .* has the value '2'"),
    ("% made by Weka\n\n@RELATION oven\n@attribute a {x,y}\n@data\nx\n", "an ARFF file"),
    (b"$FL2@(#) IBM", "an SPSS file"),
    (b"PK\x03\x04....", "a workbook"),
    (b"PAR1\x15\x04 cut off", "Parquet file is truncated"),
]


@pytest.mark.parametrize(("content", "message"), INVALID_FILES, ids=[message for _, message in INVALID_FILES])
def test_error_names_file_line_and_cause(content, message, read_file):
    with pytest.raises(InputError, match=rf"a \[1\].csv.*{message}"):
        read_file(content)


STATE_SETS = [
    ["yes", "no"],
    ["0", "1"],
    ["0", "1", "2"],
    ["1", "2", "3", "4", "5"],
    ["TRUE", "FALSE"],
    ["low", "average", "high"],
    ["A", "AB", "B", "O"],
    ["under 30", "30 to 59", "60 or over"],
    ["Bonn, Germany", 'the "other" one', "Zürich", "tea; coffee"],
    ["I do not know", "I agree with this", "I do not agree"],
]


def generate_clean_table(rng):
    """Return a header and rows: independent columns, or columns that all depend on one skewed variable."""
    column_count = rng.choice([1, 2, 2, 3, 3, 4, 6, 12])
    row_count = rng.choice([5, 12, 20, 50, 200])
    template = rng.choice(["v{}", "Question {}", "X{}"])
    header = [template.format(index + 1) for index in range(column_count)]
    if rng.random() < 0.4:  # as in country, capital, currency
        keys = rng.choices(range(1, 30), [1 / key**2 for key in range(1, 30)], k=row_count)
        rows = [[f"{chr(ord('K') + index)}ey{key}" for index in range(column_count)] for key in keys]
    else:
        state_sets = rng.choices(STATE_SETS, k=column_count)
        skew = rng.choice([1, 3])
        rows = [[states[int(len(states) * rng.random() ** skew)] for states in state_sets] for _ in range(row_count)]
    missing_probability = rng.choice([0, 0, 0.1, 0.3])
    for row in rows[1:]:
        for index in range(1, column_count):
            if rng.random() < missing_probability:
                row[index] = None
    order = rng.choice(["random", "rare first", "rare last"])
    if order != "random":
        rows.sort(key=rows.copy().count, reverse=order == "rare last")
    return tuple(header), list(map(tuple, rows))


def format_clean_table(rng, header, rows):
    buffer = io.StringIO()
    separator = rng.choice(",,;\t") if len(header) > 1 else ","
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(buffer, delimiter=separator, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"]))
    lines = [header, *rows]
    if rng.random() < 0.2:  # the index of pandas
        lines = [("" if index == 0 else index - 1, *line) for index, line in enumerate(lines)]
    writer.writerows(lines)
    return buffer.getvalue().rstrip("\r\n") if rng.random() < 0.3 else buffer.getvalue()


def test_generated_clean_files_are_read_unchanged(read_file, monkeypatch):
    database = duckdb.connect(config={"threads": 1})
    monkeypatch.setattr(duckdb, "connect", lambda config: database.cursor())  # starting a database dominates the time
    for seed in range(300):
        rng = random.Random(seed)
        header, rows = generate_clean_table(rng)
        data = read_file(format_clean_table(rng, header, rows), name=f"{seed}.csv")
        assert decode_table(data) == (header, rows), seed


def test_gzip_file_gives_the_clean_table(read_file):
    assert decode_table(read_file(gzip.compress(make_csv().encode()), name="a.csv.gz")) == (HEADER, ROWS)


def test_corrupt_or_truncated_gzip_file_is_rejected(read_file):
    compressed = gzip.compress(make_csv().encode())
    for content in (compressed[:10] + b"\xff" + compressed[11:], compressed[:-12]):
        with pytest.raises(InputError, match=r"a\.csv\.gz: cannot be read"):
            read_file(content, name="a.csv.gz")


def test_chunk_size_changes_neither_rows_nor_line_numbers(read_file, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTER_COUNT", 150)
    content = make_csv(header=(*HEADER, "note"), rows=[(*row, '"two\n\nlines, ""long"""') for row in ROWS])
    assert decode_table(read_file(content, *HEADER)) == (HEADER, ROWS)
    with pytest.raises(InputError, match="line 63: this row has 4 cells"):
        read_file(content + "\na,b,c,d\n", *HEADER)


@pytest.mark.parametrize(("text", "repeat_count"), [("x", 200_000), ("long line\n", 300_000)])
def test_huge_cell_in_unused_column_is_ignored(text, repeat_count, read_file):
    notes = ["short", f'"{text * repeat_count}"', *["short"] * len(ROWS)]
    content = make_csv(header=(*HEADER, "note"), rows=[(*row, note) for row, note in zip(ROWS, notes)])
    assert decode_table(read_file(content, *HEADER)) == (HEADER, ROWS)


def test_spellings_option_merges_or_keeps_labels(read_file):
    content = "a,b\nYes,1\nyes,1.0\nNA,-\n"
    assert decode_rows(read_file(content, spellings="merge")) == [("Yes", "1"), ("Yes", "1"), (None, "-")]
    assert decode_rows(read_file(content, spellings="keep", missing="-")) == [
        ("Yes", "1"),
        ("yes", "1.0"),
        ("NA", None),
    ]
    assert len(read_file('a\n1\n"1,000"\n', spellings="merge").frame["a"]) == 2


def test_escaped_labels_are_never_merged(read_file):
    assert read_file("a\n'Aa\n'aa\n", spellings="merge").frame["a"] == ("Aa", "aa")


def test_measurements_can_be_categorical_or_ignored(read_file):
    assert len(read_file(HEIGHTS, categorical="height").frame["height"]) == 20
    assert read_file(HEIGHTS, ignore="height").frame.names == ("a",)
    assert read_file(HEIGHTS, "a").frame.names == ("a",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": "a"}, "'a' is requested as a variable, so it cannot be ignored"),
        ({"counts": "a"}, "'a' is requested as a variable, so it cannot hold the counts"),
        ({"header": 0}, "header must be a line number"),
        ({"header": 99}, "line 99: --header names this line"),
        ({"seperator": ";"}, "did you mean 'separator'"),
    ],
)
def test_invalid_option_is_rejected(options, message, read_file):
    with pytest.raises(InputError, match=message):
        read_file(HEIGHTS, "a", **options)


def test_explicit_header_and_separator_are_used(read_file):
    assert decode_table(read_file("habit,sign\n" + make_csv(), header=2)) == (HEADER, ROWS)
    assert decode_table(read_file(make_csv(":"), separator=":")) == (HEADER, ROWS)


@pytest.mark.parametrize(
    "rows",
    [
        [("A", "A"), ("A", "B"), ("B", "A"), ("B", "B")] * 5,
        [("A", "B"), ("C", "D")] * 10,
        [("C", "D"), ("D", "C")] * 10 + [("B", "A")],
    ],
)
def test_explicit_header_allows_names_that_are_states(rows, read_file):
    assert decode_rows(read_file(make_csv(header=("A", "B"), rows=rows), header=1)) == rows


def test_column_name_matches_in_another_case_unless_it_exists(read_file):
    assert read_file("SMOKES,X,x\n1,2,3\n", "smokes", "x").frame.states == (("1",), ("3",))


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("0,1,2\n" + "0,1,0\n1,0,2\n1,1,1\n" * 9, ("0", "1", "2")),
        ("dose, mg\tb\n1,5\tx\n2,5\ty\n", ("dose, mg", "b")),
        ("dose, mg;b;c\n1,5;x;u\n2,5;y;v\n", ("dose, mg", "b", "c")),
        ('"a;b"\t"c;d"\n"x;y"\t"u;v"\n', ("a;b", "c;d")),
        ('v,"c;d"\nx,"u;v"\n', ("v", "c;d")),
        ("blood pressure\nvery high\nlow\n", ("blood pressure",)),
        ("age group\n" + "under 30\nover 30\n" * 9, ("age group",)),
        ("drinks\n" + "tea;coffee\ntea\nwater\n" * 9, ("drinks",)),
        ("drinks\n" + "tea\n" * 9 + "tea;coffee\n" * 3, ("drinks",)),
        ("a b\n" + "0 1\n1 1\n" * 9, ("a", "b")),
    ],
)
def test_header_and_separator_are_inferred(content, names, read_file):
    assert read_file(content).frame.names == names


def test_spaces_separate_words_unless_the_suffix_is_csv(read_file, caplog):
    assert read_file("age group\nunder 30\nover 30\n", name="a.txt").frame.names == ("age", "group")
    assert "spaces are read as separators" in caplog.text


@pytest.mark.parametrize(
    ("content", "row_count"),
    [
        ("a,b\ntotal,1\npartial,1000\ntotal,2\n", 3),
        ("a,b\n\nx,y\nu,v\n", 2),
        ("A,B\n" + "x,u\ny,v\n" * 20 + "a,u\nx,b\n", 42),
        (make_csv() + "not any more,\n", 21),
        ("a,b\n" + "0,1\n1,0\n" * 9 + "2,2\n", 19),
        ("a,b\n2,1\n" + "0,1\n1,0\n" * 9, 19),
        ("a,b\n'2,2\n" + "0,1\n1,0\n" * 9, 19),
        (THREE_COLUMNS + "p,q,r\nx,u,0\n", 22),
        (THREE_COLUMNS + "\n'p,q,r\nx,u,0\n", 22),
        (THREE_COLUMNS + "\nrefused,refused,refused\nx,u,0\n", 22),
        (make_csv(rows=[("seldom", "dry"), *ROWS]), 21),
        (make_csv(rows=[("seldom", "dry"), *ROWS], line_end="\n\n"), 21),
        ("land,town\nPeru,Lima\nMali,Bamako\n\nLaos,Vientiane\nCuba,Havana\n", 4),
        (THREE_COLUMNS + "x,u,2", 21),
        (THREE_COLUMNS + "x,u,", 21),
    ],
)
def test_unusual_row_is_read_as_a_case(content, row_count, read_file):
    assert len(read_file(content)) == row_count


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (TITLED, "the header is line 3"),
        (make_csv() + ",\n", "skipped 1 row in which no cell has a value"),
        (make_csv() + "nan,01\n", "'nan' is a state of 'smokes'"),
        (make_csv() + "NA,01\n", "'NA' is read as a missing value in 'smokes'; if it is a state"),
        (make_csv(missing="?"), "'?' is read as a missing value in 'smokes', 'cough'"),
        ("habit,sign\n" + make_csv(), "the row 'smokes,cough' shares no value with any other"),
        (THREE_COLUMNS + "x,u,10\nx,u,1", "line 23: the file may be truncated"),
        ("a,b,Freq\nx,u,10\nx,u,20\n", "if 'Freq' holds counts, use --counts Freq"),
    ],
)
def test_interpretation_is_logged(content, note, read_file, caplog):
    read_file(content)
    assert note in caplog.text


def test_clean_file_logs_nothing(read_file, caplog):
    read_file(THREE_COLUMNS + "x,u,2")
    assert not caplog.text


@pytest.mark.parametrize("header", [("0", "1"), ("frost", "crack")])
@pytest.mark.parametrize("states", ["012", "xyz"])
@pytest.mark.parametrize("options", [{}, {"header": 1}])
def test_row_of_state_counts_is_skipped(header, states, options, read_file, caplog):
    rows = [(first, second) for first in "01" for second in states] * 3
    assert decode_table(read_file(make_csv(header=header, rows=[(2, 3), *rows]), **options)) == (header, rows)
    assert "skipped line 2" in caplog.text


def test_unnamed_first_column_is_not_checked_if_columns_are_requested(read_file):
    assert read_file(make_csv(header=("", "cough"), missing="?"), "cough").frame.names == ("cough",)


@pytest.mark.parametrize("column_index", range(3))
def test_stray_quotes_in_unused_column_are_rejected(column_index, read_file):
    def insert_notes(*notes):
        lines = zip([HEADER, *ROWS], ["note", "", "", "", "", *notes, *[""] * len(ROWS)])
        header, *rows = [(*row[:column_index], note, *row[column_index:]) for row, note in lines]
        return make_csv(header=header, rows=rows)

    for notes in (['"', '"'], ['"tall', "", 'about 6"']):
        with pytest.raises(InputError, match=f"line 6: a quotation mark merges {len(notes)} lines"):
            read_file(insert_notes(*notes), *HEADER)
    assert decode_table(read_file(insert_notes('"came late\ncold, wet, tired"'), *HEADER)) == (HEADER, ROWS)


@pytest.mark.parametrize("marker", ["*", "."])
def test_missing_option_decides_an_ambiguous_marker(marker, read_file):
    content = make_csv(missing=marker)
    assert decode_rows(read_file(content, missing=marker)) == ROWS
    assert marker in read_file(content, missing=[]).frame["smokes"]


def test_numeric_missing_marker_matches_any_spelling(read_file):
    assert decode_rows(read_file("a,b\n1.0,x\n-99.0,y\n", missing="-99")) == [("1.0", "x"), (None, "y")]
    assert decode_rows(pipeline.read_data({"a": [1, -99.0]}, missing=[-99.0])) == [("1",), (None,)]


def test_missing_marker_in_another_case_is_a_logged_state(read_file, caplog):
    assert read_file("a,b\nUnknown,x\nyes,y\n", missing="unknown").missing == {"a": 0, "b": 0}
    assert "'Unknown' is a state of 'a'" in caplog.text


def test_memory_limit_is_enforced(read_file):
    with pipeline.limit(0.001), pytest.raises(pipeline.TooLarge):
        read_file(make_csv(rows=ROWS * 100))


@pytest.mark.parametrize("rows", ["1,2\n2,1\n", "yes,no\nno,yes\n"])
def test_qualtrics_header_rows_are_skipped(rows, read_file):
    header = 'Q1,Q2\n"Do you smoke,\nor vape?",Do you cough?\n"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n'
    assert decode_rows(read_file(header + rows * 10)) == decode_rows(read_file("Q1,Q2\n" + rows * 10))


def test_several_rows_of_units_are_rejected(read_file):
    with pytest.raises(InputError, match="line 2: this looks like a row of units"):
        read_file("a,b\nDose,Age group\nmg,decades\n" + "1,2\n2,1\n" * 10)
