import pytest
from hypothesis import given
from hypothesis import strategies as st

from opboard.errors import BadInput
from opboard_web.filter import Filter, filter_text

KEYS = ("op", "dtype", "case", "status", "backend", "differs")
ROW = {"op": "conv2d", "dtype": "bfloat16", "case": "x[0], y?", "status": "crash", "backend": "eager:cpu"}


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("", True),
        ("op:conv*", True),
        ("op:conv", False),
        ("CONV 2d", True),
        ("conv 3d", False),
        ("-conv", False),
        ("aten::add", False),
        ("op:add op:conv2d", True),
        ("op:add,conv2d dtype:f32", False),
        ("dtype:BF16", True),
        ("-dtype:torch.bfloat16", False),
        ("status:failing", True),
        ("status:fail", False),
        ("backend:eager:cpu", True),
        ('case:"x[0], y?"', True),
        ("case:x[0]*", True),
        ("op:", True),
    ],
)
def test_what_a_filter_means(text, allowed):
    assert Filter.parse(text, KEYS).allows_row(ROW, *ROW) == allowed


@pytest.mark.parametrize(
    ("text", "named"),
    [("hue:red", "knows op:"), ("status:green", "no status"), ('case:"a', "quot"), ("-differs", "nothing")],
)
def test_a_mistake_is_named(text, named):
    with pytest.raises(BadInput, match=named):
        Filter.parse(text, KEYS)


@given(st.text(' a:,"\\-[é\u2003', min_size=1))
def test_any_name_survives_a_link(name):
    (term,) = Filter.parse(filter_text(case=name), KEYS).terms
    assert term.values == (name,)
    assert term.matches(name)


@given(st.lists(st.sampled_from([*' :,"\\-*[]?(', "op", "status", "differs"])).map("".join))
def test_any_text_is_a_filter_or_a_message(text):
    try:
        assert Filter.parse(text, KEYS).allows_row(ROW, *ROW) in (True, False)
    except BadInput as error:
        assert str(error)
