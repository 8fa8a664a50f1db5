import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opboard.errors import BadInput
from opboard.importers.csv_file import write_csv
from opboard.results_file import RunHeader
from tests.support.reports import imported, saved

CLEAN = "op,dtype,case,status,max_abs_error,times_ns\nadd,float16,größe,fail,0.5,10|12.5\n"
RESULT = {"op": "add", "dtype": "float16", "case": "größe", "status": "fail", "max_abs_error": 0.5}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Nightly results, by op\n\n" + CLEAN.replace("\n", ",\n,,,,,,\n\n"),
        'Status, Op, DType, Case, Max Abs Error, Times NS, Owner\nFAILED, add, FP16, größe, 5E-1, "[10, 12.5]", me',
    ],
    ids=range(6),
)
def test_as_people_save_it(content, tmp_path):
    assert imported(saved(tmp_path, content)) == [{**RESULT, "times_ns": [10, 12.5], "backend": "imported:unknown"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace(",", ";").replace("0.5", "1,250"), "line 2: max_abs_error: the comma in '1,250' is ambiguous"),
        (CLEAN.replace("10|", "1 2"), "line 2: times_ns: '1 212.5' is not a number"),
        (CLEAN.replace("0.5", "0,5"), "line 2: 7 cells under a header of 6"),
        (CLEAN + "mul,float16,a,pass", "line 3: 4 cells"),
        (CLEAN + 'mul,float16,a,pass,0,"1', "line 3: unexpected end"),
        (CLEAN.replace("fail", ""), "line 2: status"),
        (CLEAN.replace("fail", "maybe"), "line 2: status"),
        (CLEAN.replace("status", "state"), "lacks the column status"),
        (CLEAN.replace("times_ns", "Status"), "the column status is there twice"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
    ids=range(11),
)
def test_refusals(content, cause, tmp_path):
    with pytest.raises(BadInput, match=cause):
        imported(saved(tmp_path, content))


def test_a_backend_column_splits_the_runs(tmp_path):
    path = saved(tmp_path, "op,dtype,case,status,backend\nadd,f32,a,pass,eager:cpu\nadd,f32,a,fail,eager:npu\n")
    found = [(each["backend"], each["case"], each["status"]) for each in imported(path)]
    assert found == [("eager:cpu", "a", "pass"), ("eager:npu", "a", "fail")]


TEXT = st.text("='+-@ ,;\"a", min_size=1)


@given(case=TEXT, message=st.text(min_size=1) | TEXT, error=st.floats(0, allow_infinity=False))
def test_text_survives_and_no_cell_is_a_formula(tmp_path_factory, case, message, error):
    result = {
        **RESULT,
        "case": case,
        "message": message,
        "max_abs_error": error,
        "evidence": {"said": [message, {"op": message}]},
    }
    header = RunHeader("-run", {"project": "p", "backend": "=b", "hardware": "h", "revision": "r"})
    path = tmp_path_factory.getbasetemp() / "round.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        write_csv([header, result], file)
    assert imported(path) == [{**result, "backend": "=b"}]
    with path.open(newline="", encoding="utf-8") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(tuple("=+-@"))]
