"""`opboard run` as its users see it: what it prints, where results go, and bad input."""

import json
import os
import signal
import socket
import subprocess
import time

import pytest

from tests.support.commands import OPBOARD, opboard
from tests.support.running import run_cases, write_cases

SOUND = 'case(op="neg", name="sound", dtypes=["float32", "bf16"], inputs=one)(torch.neg)\n'
FAULTY = 'case(op="clone", name="[red]", inputs=lambda make: torch.ones(3), reference=torch.neg)(torch.clone)\n'


def test_a_failure_prints_what_was_expected_what_came_and_where(tmp_path):
    done = opboard("run", write_cases(tmp_path, SOUND + FAULTY))
    assert done.returncode == 1
    assert "FAIL clone float32 [red] on eager:cpu\n    output at [0]: expected -1.0, got 1.0" in done.stdout
    assert "2 pass, 1 fail" in done.stdout


def test_results_reach_the_server_and_the_file_alike(tmp_path, board):
    place = ["--project", board.project, "--revision", "abc", "--branch", "main", "--run-id", board.project]
    more = [
        "--hardware",
        "Box",
        "--env",
        "driver=1=2",
        "--variant",
        "nightly",
        "--committed-at",
        "2026-05-04T03:02:01Z",
    ]
    cases = write_cases(tmp_path, SOUND + FAULTY)
    opboard("run", cases, "--server", board.url, "--output", tmp_path / "out.jsonl", *place, *more, env=board.env)
    run = board.wait(board.project)
    assert (run["backend"], run["hardware"], run["suite"]) == ("eager:cpu+nightly", "Box", "some_cases")
    assert (run["environment"]["driver"], run["committed_at"]) == ("1=2", "2026-05-04T03:02:01Z")

    def by_case(results):
        return {(each["dtype"], each["case"]): {k: v for k, v in each.items() if v is not None} for each in results}

    written = by_case(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()[1:]))
    stored = by_case(board.items(f"/runs/{board.project}/results"))
    assert len(written) == 3
    assert all(written[key].items() <= stored[key].items() for key in written)


def test_a_case_file_may_import_its_neighbours_and_have_any_name(tmp_path):
    (tmp_path / "my_kernels.py").write_text("import torch\nkernel = torch.neg\n")
    (tmp_path / "json.py").write_text(
        "from my_kernels import kernel\nfrom opboard_worker import case\n"
        "case(op='neg', inputs=lambda make: make.tensor(3))(kernel)\n"
    )
    assert opboard("run", "json.py", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (SOUND, ["--backend", "eagre:cpu"], "no engine is called 'eagre'"),
        (SOUND, ["--backend", "eager"], "ENGINE:DEVICE"),
        (SOUND, ["--op", "nope*"], "no case in"),
        (SOUND, ["--shard", "0/2"], "I from 1 to N"),
        (SOUND, ["--env", "novalue"], "KEY=VALUE"),
        (SOUND, ["--committed-at", "yesterday"], "committed_at"),
        (SOUND, ["nosuite"], "neither a suite"),
        (SOUND * 2, [], "two cases are called 'neg float32 sound'"),
        ("import nowhere_to_be_found", [], "does not import: line 9: ModuleNotFoundError"),
        ("def broken(:", [], "does not import: SyntaxError"),
        ("sys.exit(0)", [], "does not import"),
        ("os._exit(3)", [], "exited with status 3"),
        ("", [], "defines no case"),
        ('case(op="neg", dtypes=["float33"], inputs=one)(torch.neg)', [], "torch has no dtype 'float33'"),
        ('case(op="neg", accuracy="good", inputs=one)(torch.neg)', [], "accuracy='good' is none of"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(tmp_path, source, options, words):
    ran = run_cases(tmp_path, source, *options)
    assert (ran.code, ran.runs, len(ran.stderr.splitlines())) == (2, {}, 1), ran.stderr
    assert words in ran.stderr


def test_a_wrong_token_is_refused_before_anything_is_stored(tmp_path, server):
    done = opboard(
        "run", write_cases(tmp_path, SOUND), "--server", server.url, "--run-id", "r", env={"OPBOARD_TOKEN": "no"}
    )
    assert (done.returncode, "OPBOARD_TOKEN" in done.stderr) == (2, True)
    assert server.http.get("/runs/r").status_code == 404


def test_results_outlive_a_server_that_cannot_be_reached(tmp_path, server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        done = opboard(
            "run", write_cases(tmp_path, SOUND), "--server", url, "--run-id", "r", env={"OPBOARD_SPOOL": str(tmp_path)}
        )
    (kept,) = tmp_path.glob("*/*.jsonl")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert f"cannot reach {url}" in done.stderr
    assert str(kept) in done.stderr
    assert opboard("import", kept, "--server", server.url, env=server.env).returncode == 0
    assert server.wait("r")["counts"]["pass"] == 2


def test_an_interruption_keeps_what_every_backend_measured(tmp_path, server):
    stalls = 'case(op="zzz", inputs=lambda make: (open("stalled", "w").close(), time.sleep(600)))(torch.neg)\n'
    backends = ["--backend=eager:cpu", "--backend=static-runtime:cpu", "--jobs=1"]
    places = ["--server", server.url, "--run-id=r", "--output=out.jsonl"]
    command = [OPBOARD, "run", write_cases(tmp_path, SOUND + stalls), *backends, *places]
    with subprocess.Popen(command, cwd=tmp_path, env={**os.environ, **server.env}) as process:
        while not (tmp_path / "stalled").exists() and process.poll() is None:
            time.sleep(0.05)
        time.sleep(1)  # the answer before the stall is still on its way to the parent
        process.send_signal(signal.SIGINT)
    lines = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [line.get("status", "run") for line in lines] == ["run", "pass", "pass"] * 2
    for backend in ("eager:cpu", "static-runtime:cpu"):
        run = server.get(f"/runs/r-{backend}")
        assert (run["state"], run["counts"]["pass"]) == ("open", 2)
