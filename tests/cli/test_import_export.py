import json
import shutil

import pytest

from opboard.importers.sources import MAX_FILE_BYTES
from tests.support.commands import opboard
from tests.support.reports import REPORTS, saved
from tests.support.servers import result

RUN = {"id": "night", "project": "p", "backend": "eager:cpu", "hardware": "Xeon", "revision": "r1", "branch": "main"}


def lines(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def results_file(folder, *items):
    return saved(folder, "".join(f"{json.dumps(item)}\n" for item in items), "results.jsonl")


def send(board, *arguments):
    return opboard("import", *arguments, "--server", board.url, "--project", board.project, env=board.env)


def test_devices_split_a_report_into_runs(board):
    done = send(board, REPORTS / "ctest.xml", "--run-id", board.project, "--engine", "lite")
    assert done.returncode == 0, done.stderr
    assert "1 under op unknown, 4 under dtype unknown" in done.stdout
    runs = [board.wait(f"{board.project}-lite:{device}") for device in ("cpu", "cuda", "unknown")]
    assert [(run["suite"], sum(run["counts"].values())) for run in runs] == [("ctest", 9), ("ctest", 1), ("ctest", 18)]


def test_shards_join_one_run(board):
    joining = ("--run-id", board.project, "--backend", "rt:cpu", "--suite", "all")
    assert send(board, REPORTS / "gtest.xml", *joining, "--shard", "2/2").returncode == 0
    assert board.get(f"/runs/{board.project}")["state"] == "open"
    assert send(board, REPORTS / "pytest_plain.xml", *joining, "--shard", "1/2").returncode == 0
    assert sum(board.wait(board.project)["counts"].values()) == 25 + 24


def test_folders_and_globs_make_one_run_and_read_each_file_once(tmp_path):
    (tmp_path / "logs/deep").mkdir(parents=True)
    shutil.copy(REPORTS / "gtest.xml", tmp_path / "logs/deep")
    shutil.copy(REPORTS / "unittest_xmlrunner.xml", tmp_path / "logs")
    saved(tmp_path / "logs", "<coverage/>", "coverage.xml")
    for _ in range(2):
        done = opboard("import", "logs", "**/gt*.xml", "--backend", "b", "--output", "logs/all.jsonl", cwd=tmp_path)
        assert done.returncode == 0 and "passed over logs/coverage.xml" in done.stderr
        assert len(lines(tmp_path / "logs/all.jsonl")) == 1 + 25 + 13


def test_a_dry_run_shows_the_mapping_and_stores_nothing(tmp_path):
    done = opboard("import", REPORTS / "gtest.json", "--dry-run", "--output", tmp_path / "out")
    assert "imported:unknown add float16 fail AddTest/2.MatchesReference error 0.0078125" in " ".join(
        done.stdout.split()
    )
    assert not list(tmp_path.iterdir())


def test_one_bad_file_stores_nothing(board, tmp_path):
    cut = saved(tmp_path, (REPORTS / "ctest.xml").read_bytes()[:9000])
    done = send(board, REPORTS / "gtest.xml", cut, "--output", tmp_path / "out")
    assert done.returncode == 2 and f"{cut}: the file is cut short" in done.stderr
    assert board.project not in [project["name"] for project in board.items("/projects")]
    assert not (tmp_path / "out").exists()


def test_refusals_name_their_cause(tmp_path):
    large, report = tmp_path / "large.xml", shutil.copy(REPORTS / "gtest.xml", tmp_path)
    with large.open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    for arguments, cause in [
        ([large, "--dry-run"], "the limit is 1 GiB"),
        ([tmp_path / "*.json", "--dry-run"], "no such file"),
        ([report], "--server or --output"),
        ([report, "--output", report], "both read and written"),
        ([report, "--dry-run", "--shard", "1/2"], "needs a run id"),
    ]:
        done = opboard("import", *arguments)
        assert done.returncode == 2 and cause in done.stderr, done.stderr


def test_a_results_file_keeps_its_run_unless_options_say_otherwise(tmp_path):
    run = {**RUN, "environment": {"torch": "2"}, "expected": 1}
    path, out = results_file(tmp_path, {"run": run}, result()), tmp_path / "out"
    opboard("import", path, "--output", out)
    assert lines(out) == [{"run": run}, result()]
    opboard("import", path, "--output", out, "--branch", "b", "--run-id", "x", "--env", "k=v", "--variant", "new")
    changes = {"branch": "b", "id": "x", "environment": {"torch": "2", "k": "v"}, "backend": "eager:cpu+new"}
    assert lines(out)[0] == {"run": run | changes}


def test_a_run_with_fewer_results_than_expected_stays_open(board, tmp_path):
    done = send(board, results_file(tmp_path, {"run": {**RUN, "id": board.project, "expected": 2}}, result()))
    assert done.returncode == 0 and "stays open" in done.stdout
    run = board.get(f"/runs/{board.project}")
    assert (run["state"], run["counts"]["pass"]) == ("open", 1)


@pytest.mark.parametrize(
    ("totals", "rest", "cause"),
    [("", '<testcase time="0.000"/>', "were interrupted"), ('errors="1"', "", "totals count failures")],
)
def test_a_report_that_is_not_the_whole_story_leaves_its_run_open(tmp_path, totals, rest, cause):
    report = saved(tmp_path, f'<testsuite name="pytest" {totals}><testcase name="test_add"/>{rest}</testsuite>')
    done = opboard("import", report, "--output", tmp_path / "out")
    assert done.returncode == 0 and cause in done.stderr
    header, *results = lines(tmp_path / "out")
    assert (header["run"]["unfinished"], [each["case"] for each in results]) == (True, ["pytest.test_add"])


def test_a_failure_that_an_earlier_pass_shadows_is_not_kept_quiet(board, tmp_path):
    def again(status):
        return send(board, results_file(tmp_path, {"run": {**RUN, "id": board.project}}, result(status=status)))

    assert [again("pass").returncode, again("pass").returncode] == [0, 0]
    done = again("fail")
    assert done.returncode == 2 and "1 fail" in done.stderr


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_an_export_imports_again_unchanged(board, server, format, tmp_path):
    results = [
        result(case="=1+1", times_ns=[1.5, 2e9], max_abs_error=0.1, elements=3, input_digest="007", accuracy="exact"),
        result(
            case=" b",
            status="fail",
            budget_used="inf",
            max_abs_error="nan",
            message='a,"b"\r\n\u2028',
            evidence={"i": [1]},
        ),
    ]
    board.run(results, suite="core", environment={"threads": 2}, selection={"op": ["a*"]}, base_revision="r0")
    board.run([])
    still_open = board.run(results, finish=False)
    sharded = board.run(results, shards=2, finish=False)
    board.call("POST", f"/runs/{sharded}/finish", {"shard": 1})
    board.finish(sharded, shard=2)

    def export(source, name):
        arguments = ("--server", source.url, "--project", board.project, "--output", tmp_path / name)
        assert opboard("export", *arguments, env=source.env).returncode == 0
        return tmp_path / name

    first = export(board, f"first.{format}")
    done = opboard("import", first, "--server", server.url, env=server.env)
    assert done.returncode == 0, done.stderr
    server.wait(sharded)
    assert server.get(f"/runs/{still_open}")["state"] == "open"
    assert server.items(f"/runs/{sharded}/results") == results
    assert export(server, f"second.{format}").read_bytes() == first.read_bytes()


def test_export_writes_to_standard_output_and_spares_a_file_when_it_fails(board, tmp_path):
    run = board.run([result()])
    done = opboard("export", run, "--server", board.url, env=board.env)
    assert json.loads(done.stdout.splitlines()[1]) == result()
    kept = saved(tmp_path, "earlier")
    assert opboard("export", run, "absent", "--server", board.url, "--output", kept, env=board.env).returncode == 2
    assert kept.read_text() == "earlier"
