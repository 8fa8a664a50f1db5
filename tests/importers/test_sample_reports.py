"""Reports that the real tools wrote, against model-labelled answers."""

import json
import os
from collections import Counter
from pathlib import Path
from statistics import median

import pytest

from opboard.errors import BadInput
from tests.support.reports import REPORTS, imported, saved

STATUS = {"passed": "pass", "failed": "fail", "error": "error", "skipped": "skip"}
TORCH_NAME = {"nn_functional_gelu": "gelu", "div_floor_rounding": "div"}


def expected_in(folder):
    return json.loads((folder / "expected.json").read_text())["files"]


def paired(path, expected):
    """Each expected test with its result, once the counts agree."""
    results = imported(path, backend="any")
    assert Counter(each["status"] for each in results) == +Counter(
        {STATUS[word]: count for word, count in expected["counts"].items()}
    )
    for test, result in zip(expected["tests"], results, strict=True):
        assert test["name"] in result["case"]
        assert result["status"] == STATUS[test["status"]], test
        error = test.get("max_abs_error")
        assert result.get("max_abs_error") == (error if isinstance(error, str | None) else pytest.approx(error)), test
        if "median_ns" in test:
            assert median(result["times_ns"]) == pytest.approx(test["median_ns"], rel=1e-6)
        else:
            assert "times_ns" not in result
        yield test, result


@pytest.mark.parametrize("name", expected_in(REPORTS))
def test_counts_errors_times_and_places(name):
    backends = {result["case"]: result["backend"] for result in imported(REPORTS / name)}
    for test, result in paired(REPORTS / name, expected_in(REPORTS)[name]):
        if "op" in test:
            assert result["op"] == TORCH_NAME.get(test["op"], test["op"].lower())
        if dtype := test.get("dtype") or test.get("param_dtype"):
            assert result["dtype"] == dtype
        assert backends[result["case"]] == f"imported:{test.get('backend', 'unknown')}"


def test_other_projects_reports():
    folder = os.environ.get("OPBOARD_TEST_PUBLIC_REPORTS")
    if not folder:
        pytest.skip("OPBOARD_TEST_PUBLIC_REPORTS names no folder")
    files = expected_in(Path(folder))
    assert files
    for name, expected in files.items():
        for _, result in paired(Path(folder, name), expected):
            assert (result["op"], result["dtype"]) == ("unknown", "unknown")


@pytest.mark.parametrize("name", expected_in(REPORTS))
def test_as_windows_saves_them(name, tmp_path):
    (tmp_path / "copy").write_text((REPORTS / name).read_text(), encoding="utf-8-sig", newline="\r\n")
    assert imported(tmp_path / "copy") == imported(REPORTS / name)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_is_read_where_xml_declares_it_and_refused_elsewhere(encoding, tmp_path):
    def copy(name):
        text = "\ufeff" + (REPORTS / name).read_text().replace('encoding="UTF-8"', 'encoding="UTF-16"')
        return saved(tmp_path, text.encode(encoding))

    assert imported(copy("gtest.xml")) == imported(REPORTS / "gtest.xml")
    for name in ("gtest.json", "pytest_plain.xml"):
        with pytest.raises(BadInput, match="save it as UTF-8"):
            imported(copy(name))
