"""JSON reports: googletest, Google Benchmark and pytest-benchmark."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from opboard.errors import BadInput
from opboard.importers.benchmarks import google_benchmarks, pytest_benchmark
from opboard.importers.json_stream import JsonStream
from opboard.importers.outcomes import LISTING, PASSED, Batches, Report, Row, marked, outcome
from opboard.importers.sources import NotAReport
from opboard.results_file import open_text


def read_json_report(path: Path, report: Report) -> Batches:
    with open_text(path) as file:
        rows = _rows(JsonStream(file), report)
        try:
            while batch := list(islice(rows, 1000)):
                yield batch
        except KeyError as error:
            raise BadInput(f"an entry of this {report.tool} report lacks {error}") from None
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            if isinstance(error, UnicodeError):
                raise
            raise BadInput(f"an entry is not as {report.tool} writes it: {error}") from None


def _rows(stream: JsonStream, report: Report) -> Iterator[Row]:
    known = False
    report.tool = "google-benchmark"
    for key in stream.keys():  # noqa: SIM118
        if key == "testsuites":
            known, report.tool = True, "googletest"
            for _ in stream.items():
                yield from _googletest_suite(stream)
        elif key == "benchmarks":
            known = True
            yield from _benchmarks((stream.value() for _ in stream.items()), report)
        elif key == "machine_info":
            report.tool = "pytest-benchmark"
            cpu = stream.value().get("cpu") or {}
            report.hardware = cpu.get("brand_raw") or cpu.get("brand")
        else:
            stream.value()
    if not known:
        raise NotAReport('this JSON is not a report: it has neither "testsuites" nor "benchmarks"')
    stream.end()


def _benchmarks(entries: Iterator[dict[str, Any]], report: Report) -> Iterator[Row]:
    first = next(entries, None)
    if first is None:
        return
    report.tool = "pytest-benchmark" if "stats" in first else "google-benchmark"
    entries = chain([first], entries)
    yield from map(pytest_benchmark, entries) if "stats" in first else google_benchmarks(entries)


def _googletest_suite(stream: JsonStream) -> Iterator[Row]:
    suite = ""
    for key in stream.keys():  # noqa: SIM118
        if key == "testsuite":
            yield from (_googletest(stream.value(), suite) for _ in stream.items())
        elif key == "name":
            suite = stream.value()
        else:
            stream.value()


def _googletest(test: dict[str, Any], suite: str) -> Row:
    if failures := test.get("failures"):
        found = outcome("fail", "\n\n".join(failure["failure"] for failure in failures))
    elif "status" not in test:
        raise BadInput(LISTING)
    elif verdicts := marked(test):
        reasons = "\n\n".join(skip["message"] for skip in test.get("skipped", ()))
        found = outcome(verdicts[0][0], reasons or verdicts[0][1])
    else:
        found = PASSED
    group, name = test.get("classname") or suite, test.get("name", "")
    return str(group), str(name), str(test.get("type_param", "")), str(test.get("value_param", "")), found
