"""JUnit XML in its dialects: pytest, unittest, googletest, CTest, Bazel, Surefire and others."""

import os
from functools import lru_cache
from pathlib import Path
from xml.parsers import expat

from opboard.errors import BadInput
from opboard.importers.outcomes import LISTING, PASSED, Batches, Outcome, Report, Row, marked, outcome, worst_of
from opboard.importers.retries import without_retried
from opboard.importers.sources import NotAReport
from opboard.models import Status

CHUNK_BYTES = 2**18
_MAX_TOKEN_BYTES = 2**24
_MAX_DEPTH = 200
_KEPT_PIECES = 64  # of one element's text, at each end; a piece is at most 8 KiB
_ROOTS = ("testsuites", "testsuite")
_VERDICTS: dict[str, Status] = {
    **dict.fromkeys(("failure", "rerunfailure"), "fail"),
    **dict.fromkeys(("error", "rerunerror"), "error"),
    **dict.fromkeys(("skipped", "skip"), "skip"),
}
_RETRIES = ("flakyfailure", "flakyerror")
# CTest writes these as skipped, and counts them as failed.
_COULD_NOT_START = ("Unable to find executable", "Required Files Missing", "Fixture dependency failed")
_CUT_SHORT = (
    expat.errors.XML_ERROR_NO_ELEMENTS,
    expat.errors.XML_ERROR_UNCLOSED_TOKEN,
    expat.errors.XML_ERROR_PARTIAL_CHAR,
    expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
)
_PROBLEMS = {
    **dict.fromkeys(_CUT_SHORT, "the file is cut short"),
    expat.errors.XML_ERROR_INCORRECT_ENCODING: "save it as UTF-8",
}

Attributes = dict[str, str]


def read_junit(path: Path, report: Report) -> Batches:
    return without_retried(_read(path, report), report)


def _read(path: Path, report: Report) -> Batches:
    reader = JunitReader(report)
    try:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                rows = reader.feed(chunk)
                if file.tell() == CHUNK_BYTES and not _ends_with(path, reader.root):
                    raise BadInput(f"the file is cut short: it does not end with </{reader.root}>")
                yield rows
            yield reader.feed(b"")
    except expat.ExpatError as error:
        raise BadInput(f"{_PROBLEMS.get(expat.ErrorString(error.code), 'not well-formed XML')}: {error}") from None
    except (LookupError, ValueError) as error:
        raise BadInput(f"its encoding cannot be read ({error}): save it as UTF-8") from None


def last_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - CHUNK_BYTES))
        return file.read()


def _ends_with(path: Path, root: str) -> bool:
    """Spares reading the whole of a large file to learn that its end is missing."""
    return f"{root}>".encode() in b"".join(last_bytes(path).replace(b"\0", b"").lower().split())


@lru_cache(maxsize=256)
def _plain(tag: str) -> str:
    return tag.rpartition(":")[2].lower()


def _lowered(attributes: Attributes) -> Attributes:
    return {key.lower(): value for key, value in attributes.items()}


class JunitReader:
    """Turns the parser's events into rows, and keeps no tree."""

    def __init__(self, report: Report) -> None:
        self.root = ""
        self._report = report
        self._rows: list[Row] = []
        self._fed = 0
        self._suites: list[tuple[str, str | None]] = []  # tag and name
        self._case: Attributes | None = None
        self._verdicts: list[tuple[Status, str]] = []
        self._output = ""
        self._open: tuple[str, Attributes] | None = None
        self._text: list[str] = []
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.EntityDeclHandler = self._refuse_entity
        self._parser.StartElementHandler = self._start_root
        self._parser.EndElementHandler = self._end

    def feed(self, chunk: bytes) -> list[Row]:
        self._parser.Parse(chunk, not chunk)
        self._fed += len(chunk)
        if self._fed - self._parser.CurrentByteIndex > _MAX_TOKEN_BYTES and self._parser.CurrentByteIndex >= 0:
            raise BadInput(f"line {self._parser.CurrentLineNumber}: a tag is longer than the limit of 16 MiB")
        del self._text[_KEPT_PIECES:-_KEPT_PIECES]
        rows, self._rows = self._rows, []
        return rows

    def closing_tags(self) -> bytes:
        return "".join(f"</{tag}>" for tag, _ in reversed(self._suites)).encode()

    def forget_suite_names(self) -> None:
        """What follows comes from further on in the file, perhaps from inside other suites."""
        self._suites = [(tag, None) for tag, _ in self._suites]

    def _suite_name(self) -> str:
        name = self._suites[-1][1]
        if name is None:
            raise BadInput("a test is known only by its suite, whose start was not read")
        return name

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise BadInput(f"it declares the XML entity {name!r}, which no test report needs")

    def _start_root(self, tag: str, attributes: Attributes) -> None:
        self.root = _plain(tag)
        if self.root not in _ROOTS:
            raise NotAReport(f"this XML is not a JUnit report: its root is <{tag}>, not <testsuites> or <testsuite>")
        if attributes.get("name") == "AllTests":
            self._report.tool = "googletest"
        elif self.root == "testsuite" and attributes.keys() & {"disabled", "errors"} == {"disabled"}:
            self._report.tool = "ctest"
        self._parser.StartElementHandler = self._start
        self._start(tag, attributes)

    def _start(self, tag: str, attributes: Attributes) -> None:
        if tag != "testcase":
            tag = _plain(tag)
        if tag == "testcase":
            if self._case is not None:
                raise BadInput(f"line {self._parser.CurrentLineNumber}: a <testcase> inside another")
            self._case = attributes if "".join(attributes).islower() else _lowered(attributes)
        elif tag in _VERDICTS or (tag == "system-out" and self._case and "status" in self._case):
            if self._open is None:
                self._open = tag, attributes
                self._parser.CharacterDataHandler = self._text.append
        elif tag in _ROOTS:
            self._start_suite(tag, _lowered(attributes))
        elif tag in _RETRIES and self._case is not None:
            self._verdicts.append(("pass", f"passed on a retry, after: {attributes.get('message', tag)}"))

    def _start_suite(self, tag: str, attributes: Attributes) -> None:
        if len(self._suites) == _MAX_DEPTH:
            raise BadInput(f"its suites nest deeper than the limit of {_MAX_DEPTH}")
        name = attributes.get("name", "")
        self._suites.append((tag, name))
        self._report.claims_failures |= any(attributes.get(total, "").strip("0 ") for total in ("failures", "errors"))
        if name == "pytest":
            self._report.tool = "pytest"

    def _end(self, tag: str) -> None:
        if tag != "testcase":
            tag = _plain(tag)
        case = self._case
        if tag == "testcase" and case is not None:
            plain = not (self._verdicts or "status" in case or "result" in case or self._report.tool == "googletest")
            group, name = case.get("classname"), case.get("name", "")
            self._case = None
            if plain and not (group or name):  # all that pytest writes of the test in which it was stopped
                self._report.was_interrupted = True
                return
            if group is None or not (group or name):
                group = self._suite_name()
            found = PASSED if plain else self._outcome(case)
            self._rows.append((group, name, case.get("type_param", ""), case.get("value_param", ""), found))
        elif self._open and tag == self._open[0]:
            self._end_text(*self._open)
        elif tag in _ROOTS:
            self._suites.pop()

    def _end_text(self, tag: str, attributes: Attributes) -> None:
        text = "".join(self._text).strip()
        self._text.clear()
        self._open = self._parser.CharacterDataHandler = None
        if tag == "system-out":
            self._output = text
            return
        summary = (attributes if "message" in attributes else _lowered(attributes)).get("message", "").strip()
        status = _VERDICTS[tag]
        if status == "skip":
            if summary.startswith(_COULD_NOT_START):
                status = "error"
            elif attributes.get("type", "").lower().endswith("xfail") and not summary.startswith("expected fail"):
                summary = f"expected failure: {summary}".removesuffix(": ")
            text = "" if summary in text and summary else text
        message = text if text.startswith(summary) else f"{summary}\n\n{text}" if text else summary
        self._verdicts.append((status, message))
        if self._case is None:  # of the suite as a whole
            self._rows.append(("", self._suite_name(), "", "", self._outcome({"status": "run"})))

    def _outcome(self, case: Attributes) -> Outcome:
        verdicts, output = self._verdicts, self._output
        self._verdicts, self._output = [], ""
        if not verdicts or verdicts[0][0] != "fail":
            if "status" in case or "result" in case:
                verdicts += marked(case)
            elif self._report.tool == "googletest" and not verdicts and "time" not in case:
                raise BadInput(LISTING)
            if not verdicts and "[  PASSED  ] 0 tests" in output and "[  FAILED  ]" not in output:
                verdicts.append(("skip", "googletest ran no test to its end"))
        if not verdicts:
            return PASSED
        status, message = worst_of(verdicts)
        self._report.found_failure |= status != "skip" and status != "pass"
        if output and status != "pass" and "\n" not in message:  # CTest keeps the reason in the test's output
            message = f"{message}\n\n{output}".lstrip()
        return outcome(status, message)
