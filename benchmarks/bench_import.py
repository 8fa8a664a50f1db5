"""`opboard import` on 200 MB reports, beside junitparser reading them and a bare pass of the XML parser.

python -m benchmarks.bench_import [MEGABYTES]
"""

import importlib.util
import random
import sys
import tempfile
from itertools import count, product
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from benchmarks.stopwatch import run_best
from opboard.importers.operators import TORCH

DTYPES = ["float64", "float32", "float16", "bfloat16", "complex64", "int64", "int32", "int8", "uint8", "bool"]
JUNITPARSER = """
import sys, junitparser
for suite in junitparser.JUnitXml.fromfile(sys.argv[1]):
    for case in suite:
        case.classname, case.name, [(result.message, result.text) for result in case.result]
"""
EXPAT = "import sys, pyexpat; pyexpat.ParserCreate().ParseFile(open(sys.argv[1], 'rb'))"


def mismatch(rng):
    return (
        f"AssertionError: Tensor-likes are not close!\n\nMismatched elements: {rng.randrange(64)} / 64\n"
        f"Greatest absolute difference: {rng.random()} at index (4, 0) (up to 1e-05 allowed)\n"
        f"Greatest relative difference: {rng.random()} at index (4, 0) (up to 0.016 allowed)"
    )


def torch_tests(rng):
    """As pytest writes torch's operator tests: most pass, and take one short line."""
    frames = escape('  File "test/test_ops.py", line 44, in <module>\n    self.assertEqual(actual, expected)\n' * 12)
    for test in count():
        for op, dtype in product(TORCH.split(), DTYPES):
            draw, body = rng.random(), ""
            if draw < 0.1:
                message = mismatch(rng)
                body = f"<failure message={quoteattr(message)}>{frames}{message}</failure>"
            elif draw < 0.3:
                body = '<skipped type="pytest.skip" message="Skipped!">test/test_ops.py:11: Skipped!</skipped>'
            name = f"test_property{test}_{op}_cpu_{dtype}"
            yield f'<testcase classname="test.test_ops.TestCommonCPU" name="{name}" time="0.01">{body}</testcase>'


def logged_tests(rng):
    """As CTest writes them: each test with its whole output."""
    log = "[ RUN      ] a kernel over a shape, with the line that a verbose build logs about it\n" * 40
    for number in count():
        name = f"{rng.choice(['Add', 'Softmax', 'Conv2d'])}Test.Shape{number}&lt;{rng.choice(['float', 'double'])}&gt;"
        status, body = ("fail", '<failure message=""/>') if rng.random() < 0.05 else ("run", "")
        yield (
            f'<testcase name="{name}" classname="{name}" time="0.01" status="{status}">'
            f"{body}<system-out>{log}</system-out></testcase>\n"
        )


def write_report(path, tests, size):
    with path.open("w") as file:
        written = file.write('<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="pytest">')
        number = 0
        while written < size:
            written += file.write(next(tests))
            number += 1
        file.write("</testsuite></testsuites>")
    return number


def main():
    megabytes = float(sys.argv[1]) if len(sys.argv) > 1 else 200
    peer = f"junitparser ({'lxml' if importlib.util.find_spec('lxml') else 'ElementTree'})"
    with tempfile.TemporaryDirectory() as folder:
        report, output = Path(folder, "report.xml"), Path(folder, "results.jsonl")
        for tests in (torch_tests, logged_tests):
            number = write_report(report, tests(random.Random(0)), megabytes * 1e6)
            print(f"{tests.__name__}: {megabytes:g} MB, {number:,} tests")
            figures = {
                peer: run_best(sys.executable, "-c", JUNITPARSER, report),
                "opboard import": run_best(sys.executable, "-m", "opboard_cli", "import", report, "--output", output),
                "expat alone": run_best(sys.executable, "-c", EXPAT, report),
            }
            with output.open() as lines:
                assert sum(line.startswith('{"op"') for line in lines) == number
            for name, (wall, cpu, memory) in figures.items():
                speed = figures[peer][0] / wall
                print(
                    f"  {name:26} {wall:6.2f} s  {cpu:6.2f} s CPU  {memory:6.0f} MB  {speed:5.2f}× junitparser's speed"
                )


if __name__ == "__main__":
    main()
