"""Saved confusion matrices."""

import numpy as np
import pandas as pd
import pytest

from streamf1 import score_files
from streamf1._files import limits


def crosstab(first, second, **options):
    true, pred = np.repeat([first, first, second, second], [1500, 3, 4, 40]), [first, second, first, second]
    return pd.crosstab(true, np.repeat(pred, [1500, 3, 4, 40]), **options)


MATRICES = {
    "crosstab": lambda *names: crosstab(*names).to_csv(),
    "margins": lambda *names: crosstab(*names, margins=True).to_csv(sep="\t"),
    "no index": lambda *names: crosstab(*names).to_csv(index=False),
    "no header": lambda *names: crosstab(*names).to_csv(header=False),
    "printed": lambda *names: crosstab(*names).to_string(),
    "data frame": ",{0},{1}\n{0},1500.0,3.0\n{1},4.0,40.0\n".format,
    "write.csv": '"","{0}","{1}","Sum"\n"{0}",1500,3,1503\n"{1}",4,40,44\n"Sum",1504,43,1547\n'.format,
    "write.table": '"{0}" "{1}"\n"{0}" 1500 3\n"{1}" 4 40\n'.format,
    "other order": ",{1},{0}\n{0},3,1500\n{1},40,4\n".format,
    "prefixes": ",Predicted {0},Predicted {1}\nActual {0},1500,3\nActual {1},4,40\n".format,
    "row totals": ";{0};{1};Total\r\n{0};1 500;3;1 503\r\n{1};4;40;44\r\n;;;\r\n".format,
    "sheet": ',Results,,,,\n\n,,,Predicted,,\n,,,{0},{1},\n,Actual,{0},"1,500",3,\n,,{1},4,40,\n'.format,
    "pivot table": (
        "Count of id,Column Labels,,\nRow Labels,{0},{1},Grand Total\n{0},1500,3,1503\n{1},4,40,44\n"
        "Grand Total,1504,43,1547\n"
    ).format,
}


@pytest.mark.parametrize("form", MATRICES)
@pytest.mark.parametrize("names", [("0", "1"), ("-1", "1"), ("cat", "dog")])
def test_saved_matrices(form, names, write, caplog):
    found = score_files(write(MATRICES[form](*names)), matrix=True)
    assert tuple(map(str, found.labels)) == names
    assert found.confusion_matrix().tolist() == [[1500, 3], [4, 40]]
    assert not caplog.records


def test_numbers_as_r_names_columns(write):
    found = score_files(write('"","X.1","X1"\n"-1",5,1\n"1",2,7\n'), matrix=True)
    assert (found.labels, found.confusion_matrix().tolist()) == ((-1, 1), [[5, 1], [2, 7]])


def test_matrices_without_names(tmp_path):
    counts = [[5, 0], [1, 7]]
    np.save(tmp_path / "a.npy", counts)
    np.savetxt(tmp_path / "a.txt", counts)
    np.savetxt(tmp_path / "a.csv", counts, "%d", ",")
    for path in tmp_path.iterdir():
        assert score_files(path, matrix=True).confusion_matrix().tolist() == counts


@pytest.mark.parametrize(
    ("content", "total", "warning"),
    [
        ("true,0,1,2\n0,5,,1\n1,,3,\n", 9, None),
        ("true,0,1\n0,5,1\n1,0,3\n2,1,1\n", 11, None),
        ("1,1\n1,1\n", 4, None),
        (",a,b,support\na,5,1,6\nb,0,3,3\n", 9, "'support' holds the sums"),
        (",a,b,Gesamt\na,5,1,6\nb,2,3,5\nGesamt,7,4,11\n", 11, "left out"),
        ("5,1,6\n2,3,5\n7,4,11\n", 44, "holds the sums of the others, but is counted"),
        (",a,all\na,5,1\nall,2,3\n", 11, None),
        ("label,ALL,AML\nALL,5,5\nAML,5,5\n", 20, None),
        ("label,AML,ALL\nAML,5,5\nALL,5,5\n", 20, None),
        (",Total,Partial\nTotal,5,5\nPartial,5,5\n", 20, None),
        (",Partial,Total\nPartial,5,1\nTotal,2,7\n", 15, None),
        (",ALL,AML,All\nALL,5,5,10\nAML,5,5,10\nAll,10,10,20\n", 20, None),
        (",Total,a,b\nTotal,11,7,4\na,6,5,1\nb,5,2,3\n", 11, None),
        (",a,b\na,5,1\nb,2,3\nTotal,9,4\n", 24, "'Total' is counted as a class"),
        ("5,1,6\n2,7,9\n", 23, "names of the classes, but it may hold counts"),
        ("5,1\n2,7\n7,8\n", 24, "names of the classes, but it may hold counts"),
        ("0,1,2\n5,1,1\n2,7,0\n", 19, "row is taken as counts, but it may name"),
        ("1,2,3\n5,1,1\n2,7,0\n", 22, "row is taken as counts, but it may name"),
        ("0,0,1\n0,5,1\n1,2,7\n", 17, "row is taken as counts, but it may name"),
        ("0,5,1\n1,2,7\n2,1,1\n", 20, "column is taken as counts, but it may name"),
        ("1,2\n3,4\n", 10, None),
        ("1,5,1\n2,2,7\n", 15, None),
        ("Prediction,a,b\na,5,1\nb,2,3\n", 11, "transpose"),
    ],
)
def test_matrices_of_unclear_shape(content, total, warning, write, caplog):
    assert score_files(write(content), matrix=True).n_samples == total
    assert warning in caplog.text if warning else not caplog.records


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (",a,b\na,0.9,0.1\nb,0,1\n", "line 2: '0.9' is not a count"),
        (",a,b\na,1,1\nb,-1,1\n", "line 3: '-1' is not a count"),
        (";a;b\na;1.000;3\nb;4;40\n", "line 2: the dot in '1.000' may mark thousands"),
        (",a,b\na,1,1\nb,1\n", "line 3: this row has 2 cells"),
        ("1,2\n3,4\n5,6\n7,8\n", "Make it square"),
        ("label,pred\ncat,dog\n", "is not a count"),
        ("\n", "no table"),
    ],
)
def test_bad_matrices(content, message, write):
    with pytest.raises(ValueError, match=message):
        score_files(write(content), matrix=True)


def test_a_matrix_without_its_option(write):
    with pytest.raises(ValueError, match=r"The columns are '', '0', '1'.*matrix=True"):
        score_files(write(",0,1\n0,50,3\n1,4,40\n"))


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        (",V1,V2\n1,5,1\n2,2,7\n", (1, 2)),
        (",cat_pred,dog_pred\ncat_true,5,1\ndog_true,2,7\n", ("cat_true", "dog_true")),
        (",0,1,All\ncat,5,1,6\ndog,2,7,9\nAll,7,8,15\n", ("cat", "dog")),
    ],
)
def test_names_that_share_nothing_pair_only_by_position(content, labels, write, caplog):
    with pytest.raises(ValueError, match=r"share no name.*by_position=True.*transposed=True"):
        score_files(write(content), matrix=True)
    found = score_files(write(content), matrix=True, by_position=True)
    assert (found.labels, found.confusion_matrix().tolist()) == (labels, [[5, 1], [2, 7]])
    found = score_files(write(content), matrix=True, by_position=True, transposed=True)
    assert found.confusion_matrix().tolist() == [[5, 2], [1, 7]]
    assert not caplog.records


def test_only_a_square_pairs_by_position(write):
    with pytest.raises(ValueError, match="square matrix, but this has 2 rows and 3 columns"):
        score_files(write(",x,y,z\na,5,1,0\nb,2,7,1\n"), matrix=True, by_position=True)


@pytest.mark.parametrize(
    "content",
    [
        "          Reference\nPrediction a b\n         a 5 2\n         b 1 7\n",
        "Prediction,b,a\na,2,5\nb,7,1\n",
        ",Actual a,Actual b\nPredicted a,5,2\nPredicted b,1,7\n",
        ",a,b,Sum\na,5,2,7\nb,1,7,8\nSum,6,9,15\n",
        "5,2\n1,7\n",
    ],
)
def test_rows_that_are_predictions(content, write, caplog):
    assert score_files(write(content), matrix=True, transposed=True).confusion_matrix().tolist() == [[5, 1], [2, 7]]
    assert not caplog.records


@pytest.mark.parametrize(("limit", "message"), [("MATRIX_CLASSES", "3 classes"), ("MATRIX_CELLS", "3 cells above 0")])
def test_a_matrix_past_a_limit(limit, message, write, monkeypatch):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(ValueError, match=f"limit of {message}.*npy"):
        score_files(write(("1," * 119 + "1\n") * 120), matrix=True)
