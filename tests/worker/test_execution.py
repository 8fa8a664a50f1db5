"""Child processes: a case that misbehaves costs only itself, and nothing of ours disturbs a timing."""

import os
import signal
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opboard_worker.cases.definition import CaseKey
from opboard_worker.execution.backlog import batches
from tests.support.agents import eventually, is_running
from tests.support.commands import OPBOARD, opboard
from tests.support.running import run_cases, write_cases

MISBEHAVING = """
def add(name, act=lambda: None):
    def fn(x):
        act()
        return x + 1
    case(op="add", name=name, inputs=one, reference=lambda x: x + 1, profiles=[])(fn)

def flood():
    for _ in range(300):
        os.write(1, b"noise" * 200_000)

def die_and_leave_a_fork():
    if os.fork() == 0:
        time.sleep(600)
    os._exit(7)

def flood_for_ever():
    while True:
        os.write(2, b"again " * 1000)

add("first", lambda: os.write(1, b"an earlier case spoke"))
add("segfault", lambda: (os.write(2, b"last words"), ctypes.string_at(0)))
add("after_segfault")
add("exit", lambda: os._exit(0))
add("exit_with_a_fork", die_and_leave_a_fork)
add("hang", lambda: time.sleep(600))
add("noisy_hang", flood_for_ever)
add("flood", flood)
add("token", lambda: os.environ.get("OPBOARD_TOKEN") and 1 / 0)
add("last")
"""


@pytest.fixture(scope="module")
def misbehaved(tmp_path_factory):
    options = "--timeout", 5, "--jobs", 1, "--no-timing"
    return run_cases(tmp_path_factory.mktemp("bad"), MISBEHAVING, *options, env={"OPBOARD_TOKEN": "secret"})


def test_each_case_gets_its_own_fate(misbehaved):
    assert misbehaved.statuses == {
        **dict.fromkeys(("first", "after_segfault", "flood", "token", "last"), "pass"),
        **dict.fromkeys(("segfault", "exit", "exit_with_a_fork"), "crash"),
        **dict.fromkeys(("hang", "noisy_hang"), "timeout"),
    }
    assert misbehaved.code == 1


def test_a_crash_says_how_and_shows_only_its_own_output(misbehaved):
    segfault = misbehaved.only["segfault"]["message"]
    assert "Segmentation fault" in segfault and "last words" in segfault and "earlier" not in segfault
    assert "some_cases.py" in segfault and "judge.py" not in segfault and "Extension modules" not in segfault
    assert "exited with status 7" in misbehaved.only["exit_with_a_fork"]["message"]
    assert len(misbehaved.only["noisy_hang"]["message"]) < 5000


@pytest.mark.parametrize(("number", "stopped"), [(signal.SIGKILL, True), (signal.SIGTERM, False)])
def test_no_child_outlives_its_parent(tmp_path, number, stopped):
    source = """
    @case(op="add", inputs=one, reference=lambda x: x)
    def hang(x):
        helper = subprocess.Popen(["sleep", "600"])
        with open("pids", "w") as file:
            print(os.getpid(), helper.pid, file=file)
        time.sleep(600)
    """
    record = tmp_path / "pids"
    with subprocess.Popen([OPBOARD, "run", write_cases(tmp_path, source), "--jobs=1"], cwd=tmp_path) as parent:
        try:
            eventually(lambda: record.exists() and record.read_text().endswith("\n"), 120)
            pids = list(map(int, record.read_text().split()))
            if stopped:
                os.killpg(pids[0], signal.SIGSTOP)
        finally:
            parent.send_signal(number)
    assert pids and eventually(lambda: not any(map(is_running, pids)), 10)


def test_nothing_else_runs_while_a_case_is_timed(tmp_path):
    source = """
    from pathlib import Path
    import traceback

    Path(f"child-{os.getpid()}").touch()

    def look(x):
        if any(frame.name == "time_call" for frame in traceback.extract_stack()):
            for other in {int(path.name[6:]) for path in Path().glob("child-*")} - {os.getpid()}:
                with open("seen", "a") as file:
                    print(Path(f"/proc/{other}/stat").read_text().rpartition(")")[2].split()[0], file=file)
        while len(list(Path().glob("child-*"))) < 2:
            time.sleep(0.01)
        return x + 1

    for number in range(40):
        case(op="add", name=f"n{number}", inputs=one, reference=lambda x: x + 1)(look)
    """
    ran = run_cases(tmp_path, source, "--jobs", 2)
    assert all(len(result["times_ns"]) >= 5 for result in ran.only.values()) and len(ran.only) == 40
    assert set((tmp_path / "seen").read_text().split()) == {"T"}


def test_shards_cover_every_case_once(tmp_path):
    source = 'for n in range(30): case(op="neg", name=f"n{n}", inputs=one, profiles=[])(torch.neg)'
    shards = [run_cases(tmp_path, source, "--shard", f"{i}/3", "--jobs", 1, "--no-timing").only for i in (1, 2, 3)]
    assert sorted(name for shard in shards for name in shard) == sorted(f"n{n}" for n in range(30))
    assert all(shards)


def test_backends_share_each_truth_and_a_crash_on_one_spares_the_other(tmp_path):
    source = """
    def reference(x):
        if x.dtype == torch.float64:
            with open("truths", "a") as file:
                print(x.sum().item(), file=file)
        return x.flip(0)

    for n in range(3):
        case(op="flip", name=f"n{n}", inputs=one, reference=reference, profiles=["wide"])(lambda x: x.flip(0))

    @case(op="neg", inputs=one, reference=torch.neg, profiles=[])
    def dies_in_export(x):
        return os._exit(1) if torch.compiler.is_exporting() else -x
    """
    run_cases(tmp_path, source, "--jobs", 1, "--no-timing")
    alone = (tmp_path / "truths").read_text()
    ran = run_cases(tmp_path, source, "--backend", "export:cpu", "--backend", "eager:cpu", "--jobs", 1)
    assert (tmp_path / "truths").read_text() == 2 * alone
    assert [result["status"] for result in ran.results["export:cpu"].values()] == ["pass"] * 3 + ["crash"]
    assert [result["status"] for result in ran.results["eager:cpu"].values()] == ["pass"] * 4


@pytest.mark.parametrize(("megabytes", "is_replaced"), [(0, False), (3, True)])
def test_a_child_is_replaced_only_when_it_has_grown(tmp_path, megabytes, is_replaced):
    source = f"""
    leaked = {{}}
    for n in range(200):
        def leak(x, n=n):
            leaked[n] = b"x" * {megabytes} * 2**20
            open(f"child-{{os.getpid()}}", "a").close()
            return -x
        case(op="neg", name=f"n{{n}}", inputs=one, reference=torch.neg, profiles=[])(leak)
    """
    ran = run_cases(tmp_path, source, "--jobs", 1, "--no-timing")
    assert list(ran.statuses.values()) == ["pass"] * 200
    assert (len(list(tmp_path.glob("child-*"))) > 1) == is_replaced


def test_a_file_that_kills_its_process_is_named(tmp_path):
    ran = run_cases(tmp_path, "os._exit(3)", "--jobs", 1)
    assert ran.code == 2 and "some_cases.py exited with status 3" in ran.stderr


def test_help_imports_no_torch():
    imported = opboard("run", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "typer" in imported and "torch" not in imported


@given(st.integers(0, 500), st.integers(1, 9), st.booleans())
def test_batches_hold_every_task_once_with_a_cases_backends_side_by_side(count, jobs, foresee):
    keys = [CaseKey("op", "float32", str(number)) for number in range(count)]
    tasks = [task for batch in batches(["a", "b"], keys, jobs, foresee) for task in batch.tasks]
    order = [task.key for task in tasks[::2]]
    assert tasks == [(backend, key) for key in order for backend in "ab"]
    assert (sorted(order, key=lambda key: int(key.name)) if foresee else order) == keys
