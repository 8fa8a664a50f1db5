"""The gate's reports as Markdown, for people, and as JUnit XML, for CI systems."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from opboard.gate_report import MOST_SHOWN, Finding, GateReport, case_name, difference, short
from opboard.models import clip
from opboard.wording import printable

_MOST_ASIDE = 10  # excused findings, and changes of the environment
_MOST_IN_JUNIT = 5000


def markdown(reports: Sequence[GateReport]) -> str:
    return "\n\n".join(paragraph for report in reports for paragraph in _paragraphs(report) if paragraph) + "\n"


def _paragraphs(report: GateReport) -> Iterator[str]:
    yield f"### Gate: {report['verdict']} on {_code(report['backend'])}"
    yield f"{_text(report['summary'][:1].upper() + report['summary'][1:])}."
    if report["base"]:
        base = f"{_code(short(report['base_revision'] or ''))} (run {_code(report['base'])})"
        commits = f": [commits]({report['commits']})" if report["commits"] else "."
        yield f"{_code(short(report['revision']))} against {base}{commits}"
    if report["shared"] and len(report["findings"]) > 1:
        yield f"What blocks: {_code(report['shared'])}."
    yield _listed(list(map(_line, report["findings"][:MOST_SHOWN])), len(report["findings"]))
    if excused := report["excused"]:
        reasons = Counter(finding["why"] for finding in excused)
        yield "Not blocking: " + ", ".join(f"{why} ({count:,})" for why, count in reasons.items()) + "."
        news = [finding for finding in excused if finding["why"] != "known failure"]
        yield _listed([f"{_line(finding)}, {finding['why']}" for finding in news[:_MOST_ASIDE]], len(news))
    if changes := report["environment"]:
        yield "Changed in the environment:"
        lines = ["{} {} → {}".format(*(_code(str(part)) for part in change.values())) for change in changes]
        yield _listed(lines[:_MOST_ASIDE], len(lines))
    yield from map(_text, report["notes"])


def _listed(lines: list[str], total: int) -> str:
    rest = [f"and {total - len(lines):,} more"] if total > len(lines) else []
    return "\n".join(f"- {line}" for line in (*lines, *rest))


def _line(finding: Finding) -> str:
    message = f" {_code(finding['message'])}" if finding.get("message", "").strip() else ""
    return f"{finding['kind']}: {_code(case_name(finding))} {difference(finding)}{message}"


def _text(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>&@|~])", r"\\\1", " ".join(printable(text).split()))


def _code(text: str) -> str:
    text = " ".join(printable(clip(text, 240)).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"`{text}`" if text and fence == "`" else f"{fence} {text} {fence}"


def junit(reports: Sequence[GateReport]) -> bytes:
    """A test for the verdict, a failed one for each finding, and a skipped one for each that is excused."""
    root = ElementTree.Element("testsuites", name="opboard gate")
    for report in reports:
        name = printable(report["backend"])
        suite = ElementTree.SubElement(root, "testsuite", name=f"opboard gate {name}")
        verdict = ElementTree.SubElement(suite, "testcase", classname=name, name="verdict")
        if report["verdict"] != "pass":
            tag = "failure" if report["verdict"] == "fail" else "error"
            ElementTree.SubElement(verdict, tag, message=printable(report["summary"]))
        for finding in (*report["findings"], *report["excused"])[:_MOST_IN_JUNIT]:
            title = printable(f"{case_name(finding)} ({finding['kind']})")
            test = ElementTree.SubElement(suite, "testcase", classname=name, name=title)
            if "why" in finding:
                ElementTree.SubElement(test, "skipped", message=f"{finding['why']}: {difference(finding)}")
            else:
                failure = ElementTree.SubElement(test, "failure", type=finding["kind"], message=difference(finding))
                failure.text = f"{difference(finding)}\n{printable(finding.get('message', ''))}".strip()
        for count, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            suite.set(count, str(sum(1 for _ in suite.iter(tag))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document
