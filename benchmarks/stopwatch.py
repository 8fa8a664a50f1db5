"""The quickest of several tries, which is the one that the machine disturbed least."""

import os
import subprocess
import time
from typing import NamedTuple


class Usage(NamedTuple):
    wall: float  # seconds
    cpu: float
    megabytes: float  # of the largest process


def run_once(*command, env=None, cwd=None, statuses=(0,)):
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **(env or {})}  # an installed package has its bytecode
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=env, cwd=cwd)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in statuses, command
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def run_best(*command, tries=3, **options):
    return min(run_once(*command, **options) for _ in range(tries))
