from tests.support.running import run_cases

CASES = """
def add(name, act):
    case(op="add", name=name, inputs=one, reference=lambda x: x + 1, profiles=[])(lambda x: (act(), x + 1)[1])

add("refused", lambda: torch.empty(2**55))
add("killed", lambda: os.kill(os.getpid(), 9))  # as the kernel would
add("after", int)
"""


def test_a_case_that_runs_out_of_memory_crashes_alone(tmp_path):
    ran = run_cases(tmp_path, CASES, "--jobs", 1, "--no-timing")
    assert ran.statuses == {"refused": "crash", "killed": "crash", "after": "pass"}
