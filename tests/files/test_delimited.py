"""CSV and TSV as people save them."""

import csv
import io
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamf1 import score_files
from streamf1._files.readers import text

HEADER = "id,y_true,y_pred\n"
BODY = "1,cat,cat\n2,cat,dog\n3,dog,dog\n4,cat,cat\n"
CLEAN = HEADER + BODY
COUNTS = {("cat", "cat"): 2, ("cat", "dog"): 1, ("dog", "dog"): 1}

SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no final line break": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("\n2", "\n\n,,\n  \n , ,\n,\n2") + "\n\n,,\n",
    "title": 'Results, "final" run\n\n' + CLEAN,
    "title with an open quote": '"Results\n' + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "header case": "ID,Y_TRUE,Y Pred\n" + BODY,
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "spaces round quotes": CLEAN.replace("2,cat,dog", ' "2, or\n3" , "cat", "dog" '),
    "text with everything": CLEAN.replace("2,", '"a, ""b""\n1,dog,cat\r\n\n""",'),
    "inch mark": CLEAN.replace("2,", '5" disk,').replace("4,", '"a\nb",'),
    "quoted start": CLEAN.replace("2,", '"Hello" he said,'),
    "header over two lines": CLEAN.replace("id", '"the\nid"'),
    "repeated header": CLEAN.replace("\n3", f"\n{HEADER}3"),
    "repeated header, with mark": CLEAN.replace("\n3", '\n\ufeff"ID",Y_True,y_pred\n3'),
    "repeated title": "Results\n" + CLEAN.replace("\n3", f"\nResults\n{HEADER}3"),
}


@pytest.mark.parametrize("content", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_same_as_the_clean_file(content, write, score_split, cells):
    assert cells(score_split(write(content))) == COUNTS


REFUSED = {
    "short row": ("5,cat\n", "line 6: the header has 3 cells, but this row has 2"),
    "long row": ("5,6,cat,cat\n", "line 6: .* has 4.*Put quotes"),
    "empty label": ("5,,cat\n", "line 6: column 'y_true' has no value.*skip_missing="),
    "no labels": ("5,,\n", "line 6: column 'y_true' has no value"),
    "blank prediction": ('"5\n5",cat,cat\n\n6,cat, \n', "line 9: column 'y_pred' has no value"),
    "unclosed quote": ('"5,cat,cat\n', "line 6: .*Close the quote"),
    "unclosed last cell": ('5,cat,"cat\n', "line 6: .*Close the quote"),
    "quote closed by a later row": ('"5,cat,cat\n"6",dog,dog\n', "line 6: .*Close the quote"),
    "header in another order": ("id,y_pred,y_true\n", "line 6: .*another order"),
    "latin-1": ("caf\udce9,cat,cat\n", "line 6: .*encoding="),
}


@pytest.mark.parametrize(("row", "message"), REFUSED.values(), ids=REFUSED)
@pytest.mark.parametrize("after", ["", BODY])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_bad_row_is_named(row, message, after, line_end, write, score_split):
    content = (CLEAN + row + after).replace("\n", line_end).encode(errors="surrogateescape")
    with pytest.raises(ValueError, match=f"rows.csv, {message}"):
        score_split(write(content))


def test_skip_missing_counts_what_it_skips(write, score_split, cells, caplog):
    path = write(CLEAN + "5,,cat\n,,\n6,bird,\n7,,\n")
    accumulator = score_split(path, skip_missing=True)
    assert (cells(accumulator), accumulator.labels) == (COUNTS, ("cat", "dog"))
    assert "Skipped 3 of 7 rows" in caplog.text


def test_quotes_as_ordinary_characters(write, score_split, cells):
    path = write(CLEAN.replace("2,", '"2,').replace(",", "\t"), "rows.tsv")
    with pytest.raises(ValueError, match="quotes=False"):
        score_split(path)
    assert cells(score_split(path, quotes=False)) == COUNTS


@pytest.mark.parametrize("delimiter", [":", " ", "^", "]", "\\"])
def test_named_delimiter(delimiter, write, score_split, cells):
    content = CLEAN.replace("2,", '5",').replace(",", delimiter)
    assert cells(score_split(write(content), delimiter=delimiter)) == COUNTS


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_named_encoding(encoding, write, score_split):
    path = write(CLEAN.replace("cat", "café").encode(encoding))
    assert score_split(path, encoding=encoding).labels == ("café", "dog")


def test_wrong_encoding_names_the_flag(write):
    with pytest.raises(ValueError, match=r"line 1: .*encoding="):
        score_files(write(CLEAN.encode("utf-16")))
    with pytest.raises(ValueError, match=r"line 6: this is not CP1252"):
        score_files(write(CLEAN.encode() + b"\x81,cat,cat\n"), encoding="cp1252")


def test_rows_that_resemble_the_header_are_counted(write, score_split, cells):
    assert cells(score_split(write("0,1\n0,1\n1,1\n"), true="0", pred="1")) == {(0, 1): 1, (1, 1): 1}
    path = write("target,pred\ntarget,target\ntarget,other\n")
    assert cells(score_split(path)) == {("target", "target"): 1, ("target", "other"): 1}


def test_numbers_below_the_first_line_are_no_header(write):
    with pytest.raises(ValueError, match="line 2: this row is not a header"):
        score_files(write("2,2\n0,1\n1,1\n"), true="0", pred="1")


def test_a_long_document_beside_a_stray_quote(write, cells):
    content = CLEAN.replace("2,", f'"{"word, " * 400_000}",').replace("3,", '3",')
    assert cells(score_files(write(content))) == COUNTS


@pytest.mark.parametrize("odd", ["", "\n", ",\n", "y_true,y_pred\n", '"a\nb",a\n', "a,b\r", '"\n",a\n'])
def test_repeating_lines_are_counted_as_any_others(odd, write, cells):
    rows = "a,a\na,b\nb,b\n" * 500
    found = cells(score_files(write(f"y_true,y_pred\n{rows}{odd}{rows}{odd}"), skip_missing=True))
    read = [row for row in csv.reader(io.StringIO(rows * 2 + odd * 2, newline="")) if row and row[0].strip()]
    assert found == Counter(tuple(row) for row in read if row[0] != "y_true")


def test_line_of_a_fault_among_repeating_lines(write):
    with pytest.raises(ValueError, match="line 1002: column 'y_pred' has no value"):
        score_files(write("y_true,y_pred\n" + "a,a\n" * 1000 + "b,\n" + "a,a\n,b\n" * 1000))


@settings(max_examples=100, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(st.tuples(st.text('a", \r\n;é'), *[st.sampled_from(["x", 'y"', "z,\nz"])] * 2), min_size=1),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    size=st.integers(1, 80),
)
def test_reads_what_the_csv_module_writes(rows, quoting, size, write, cells, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", size)
    content = io.StringIO()
    csv.writer(content, quoting=quoting).writerows([("text", "y_true", "y_pred"), *rows])
    assert cells(score_files(write(content.getvalue()))) == Counter(row[1:] for row in rows)


def test_labels_may_be_names_of_columns(write, score_split, cells):
    path = write("text,label,pred\nx,text,label\nx,label,text\n")
    assert cells(score_split(path)) == {("text", "label"): 1, ("label", "text"): 1}


@pytest.mark.parametrize(("text", "warns"), [('"open\ta\ta\nmid\tb\tb\nclose"', True), ('"one\ttab\nhere"', False)])
def test_quotes_that_swallow_rows_of_tsv(text, warns, write, score_split, caplog):
    assert score_split(write(f"text\tlabel\tpred\nx\ta\ta\n{text}\ta\tb\n", "a.tsv")).n_samples == 2
    assert ("line 3: quotes make one row of 3 lines" in caplog.text) == warns
    assert ("quotes=False" in caplog.text) == warns


@pytest.mark.parametrize(
    ("content", "name", "fix"),
    [
        ('"obs"\t"pred"\n"1"\t"a"\t"a"\n', "a.tsv", "row.names = FALSE"),
        ('text,label,pred\n"say \\"hi\\", ok",1,1\n', "a.csv", "as Spark does, give escape="),
        ('{"label": {"0": 1}, "pred": {"0": 1}}', "a.json", "orient='records'"),
        (b"\xfd7zXZ", "a.csv.xz", "Unpack it first"),
    ],
)
def test_a_writers_default_that_is_not_read_names_its_fix(content, name, fix, write, score_split):
    with pytest.raises(ValueError, match=fix):
        score_split(write(content, name))


@pytest.mark.parametrize("mark", ",\t;|")
@pytest.mark.parametrize("between", ["hi,a,b\n", "hi,a,b\n\n", ""])
def test_quotes_that_swallow_rows_with_any_delimiter(mark, between, write, score_split, caplog):
    path = write(f'tok,y_true,y_pred\n",c,b\n{between}",a,a\nx,b,b\n'.replace(",", mark))
    assert score_split(path).n_samples == 2
    assert "line 2: quotes make one row" in caplog.text


def test_prose_over_several_lines_is_no_swallowed_row(write, caplog):
    assert score_files(write('text,label,pred\n"Hi, Bob, thanks\nBye",a,b\nx,a,a\n')).n_samples == 2
    assert not caplog.records


@pytest.mark.parametrize(
    ("second", "options"),
    [
        ("label,pred,id,w,g", {"weight": "w"}),
        ("label,pred,g,id,w", {"group_by": "g"}),
        ("id,g,w,label,pred", {}),
        ("label,id,w,pred,g", {"score": "pred", "threshold": 0.5}),
    ],
)
def test_a_second_header_with_any_chosen_column_elsewhere(second, options, write, score_split):
    with pytest.raises(ValueError, match="line 3: this is a second header"):
        score_split(write(f"label,pred,w,id,g\n1,1,1,1,1\n{second}\n0,0,0,0,0\n"), **options)


def test_backslash_escapes_as_spark_writes_them(write, score_split, cells):
    rows = [r'"say \"hi\", ok",a,a', r'C:\dir\,"\"b\"","c,\\"', '"two\n' + r'\"lines\\\"",a\\b,a']
    path = write("text,label,pred\n" + "\n".join(rows))
    assert cells(score_split(path, escape="\\")) == {("a", "a"): 1, ('"b"', "c,\\"): 1, (r"a\\b", "a"): 1}


@pytest.mark.parametrize("title", ["# a note\n", "# a note, or two\n"])
def test_the_limit_on_title_lines_is_named(title, write):
    assert score_files(write(title * 100 + CLEAN)).n_samples == 4
    with pytest.raises(ValueError, match=r"line 102: .*limit of 100 lines"):
        score_files(write(title * 101 + CLEAN))


@pytest.mark.parametrize(
    "content", ["a,b,c\n1,target,3\n", "Results,,\na,b,c\n1,2,3\n", "a\tb\tc\n1,2,3,4\t5\t6\nx\ty\tz\n"]
)
def test_the_error_lists_the_header(content, write):
    with pytest.raises(ValueError, match="The columns are 'a', 'b', 'c'"):
        score_files(write(content))


def test_a_row_of_totals_named_in_a_column_that_is_not_read(write, caplog):
    score_files(write("word,label,pred\nTotal,1,1\nTotal,1,1\n"))
    assert not caplog.records
    score_files(write("id,label,pred\n1,0,0\n2,1,1\nTotal,1,1\n,,\n"))
    assert "line 4: the last row is named 'Total'" in caplog.text


def test_the_csv_module_is_left_as_it_was(write):
    assert score_files(write(CLEAN.replace("2,", f'"{"x" * 200_000}",') + ",,\n")).n_samples == 4
    assert csv.field_size_limit() == 131_072


def test_an_empty_row_among_sets_of_labels(write, caplog):
    assert score_files(write("label,pred\na|b,a\n,\n"), split="|").n_samples == 2
    assert score_files(write("id,label,pred\n1,a|b,a\n2,,\n"), split="|").n_samples == 2
    assert not caplog.records
    assert score_files(write("id,label,pred\n1,a|b,a\n,,\n"), split="|").n_samples == 2
    assert "line 3: every cell is empty" in caplog.text
