import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from opboard.errors import BadInput
from opboard.models import MAX_MESSAGE, RESULT, clip, dumps, explain
from opboard.results_file import RunHeader, read_results_file, result_line
from tests.support.reports import saved
from tests.support.servers import result

HEADER = RunHeader("a", {"project": "p", "backend": "b", "hardware": "h", "revision": "r", "shards": 2}, 2, 1)


@given(error=st.floats(min_value=0) | st.just(float("nan")), message=st.text())
def test_a_result_reads_back_as_written(tmp_path_factory, error, message):
    written = result(status="fail", max_abs_error=error, message=message)
    header, read = read_results_file(saved(tmp_path_factory.getbasetemp(), HEADER.line() + result_line(written)))
    assert (header, repr(read)) == (HEADER, repr(written))


def test_as_pythons_json_writes_it(tmp_path):
    written = result(status="fail", max_abs_error=float("inf"), budget_used=float("nan"))
    _, read = read_results_file(saved(tmp_path, HEADER.line() + json.dumps(written).encode()))
    assert repr(read) == repr(written)


def test_as_windows_saves_it(tmp_path):
    text = (b"\n" + HEADER.line() + b"\n" + result_line(result())).decode().replace("\n", "\r\n")
    assert list(read_results_file(saved(tmp_path, text.encode("utf-8-sig")))) == [HEADER, result()]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (result_line(result()), "line 1: a results file starts with"),
        (HEADER.line() + result_line(result())[:-9], "line 2: not JSON, or cut short"),
        (HEADER.line() + result_line(result(status="ok")), "line 2: status"),
        (HEADER.line() + b"[]", "line 2: Input should be"),
        (HEADER.line().replace(b'"shard":2', b'"shard":3'), "line 1: shard is 3, but shards is 2"),
        (HEADER.line() + b"\xff", "not UTF-8"),
    ],
    ids=range(6),
)
def test_refusals(content, cause, tmp_path):
    with pytest.raises(BadInput, match=cause):
        list(read_results_file(saved(tmp_path, content)))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"budget_used": 1.5}, "above 1 fails"),
        ({"budget_used": "nan"}, "above 1 fails"),
        ({"max_abs_error": -1}, "max_abs_error is negative"),
        ({"times_ns": [1, "nan"]}, "times_ns[1]"),
        ({"case": "a\n"}, "case: must hold no control character"),
        ({"dtype": " "}, "dtype is blank"),
        ({"max_error": 1}, "max_error"),
    ],
)
def test_a_malformed_result_names_its_field(fields, cause):
    with pytest.raises(ValidationError) as caught:
        RESULT.validate_python(result(**fields))
    assert cause in explain(caught.value)


@pytest.mark.parametrize("spelling", ["half", "FP16", "torch.float16", " np.Float16"])
def test_a_dtype_has_one_name(spelling):
    assert RESULT.validate_python(result(dtype=spelling))["dtype"] == "float16"


def test_numbers_that_are_not_finite_travel_as_text():
    assert json.loads(dumps({"a": [float("nan"), None], "b": -float("inf")})) == {"a": ["nan", None], "b": "-inf"}


def test_a_clipped_message_is_valid_and_keeps_both_ends():
    message = clip("first\ud800" + "x" * MAX_MESSAGE + "last")
    assert RESULT.validate_python(result(message=message))
    assert message.startswith("first") and message.endswith("last")
