"""Made-up results at a fleet's size, for timing the server. Their digits are random, so they compress badly."""

import random
from datetime import UTC, datetime, timedelta

import numpy as np

DTYPES = ("float32", "bfloat16", "float16", "float64", "int64", "complex64")
ERRORS = ("max_abs_error", "max_rel_error", "max_ulp_error")
_START = datetime(2026, 1, 1, tzinfo=UTC)


def results(count, seed, ops=700, failing=0.0):
    """A run on a steady machine."""
    rng, fixed = random.Random(seed), random.Random(0)  # errors belong to a case, and times to a run
    made = []
    for number in range(count):
        op, within = number * ops // count, number % -(-count // ops)
        usual = 2000 + 37 * (number % 4001)
        result = {
            "op": f"operator_{op}",
            "dtype": DTYPES[within % len(DTYPES)],
            "case": f"sample_{within // len(DTYPES)}_33x65_strided",
            "status": "pass",
            "max_abs_error": fixed.random() * 1e-6,
            "max_rel_error": fixed.random() * 1e-6,
            "max_ulp_error": fixed.random(),
            "budget_used": fixed.random(),
            "times_ns": [usual + rng.randrange(usual // 10) for _ in range(5)],
            "input_digest": f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}",
            "output_digest": f"{rng.getrandbits(64):016x}",
        }
        made.append(_failed(result, number) if failing and rng.random() < failing else result)
    return made


def _failed(result, number):
    index, expected = [number % 33, number % 65], result["max_ulp_error"] * 100
    where = {"property": "value", "draw": "wide", "output": "output", "index": index, "bad": 3, "of": 2145}
    operand = {"shape": [33, 65], "dtype": result["dtype"], "strides": [1, 33], "value": expected / 7}
    return result | {
        "status": "fail",
        "budget_used": 9.0,
        "message": f"output at {index}: expected {expected} ± 1e-05, got 0.0, on the wide draw (3 of 2145 wrong)",
        "evidence": where | {"expected": expected, "actual": 0.0, "allowed": 1e-5, "inputs": [operand, operand]},
    }


def _without_numbers(result, status, message):
    return {name: result[name] for name in ("op", "dtype", "case")} | {"status": status, "message": message}


class Fleet:
    """The same suite on several backends, commit after commit. A run depends on its backend and commit alone.

    On each backend 1.5% of the cases always fail, 2% are unsupported and 0.2% are flaky. Every other commit breaks an
    operator, and one in three makes one less accurate or slower, for up to 30 commits. Every 40 commits a dtype fails
    for three, and every 100 the whole run does, once. The machine drifts by up to 25%, and its cases drift unalike.
    """

    def __init__(self, size):
        self.ops = -(-size // 29)
        self.usual = results(size, 0, self.ops)
        self._op = np.arange(size) * self.ops // size
        self._dtype = np.array([DTYPES.index(result["dtype"]) for result in self.usual])
        self._time = np.array([min(result["times_ns"]) for result in self.usual])

    @staticmethod
    def info(backend, commit):
        libraries = {"torch": f"2.{commit // 30}.0", "python": "3.11.7", "driver": "570.86", "threads": 1}
        return {
            "backend": f"engine{backend}:cpu",
            "hardware": "made up",
            "suite": "everything",
            "revision": f"{random.Random(commit).getrandbits(160):040x}",
            "committed_at": _START + timedelta(hours=commit),
            "environment": {"repository": "https://example.org/kernels", **libraries},
        }

    def run(self, backend, commit):
        size, rng = len(self.usual), np.random.default_rng([0, backend, commit])
        lot, follows = np.random.default_rng([1, backend]).random((2, size))
        failing = (lot < 0.015) | ((lot > 0.998) & (rng.random(size) < 0.3)) | self._hit(backend, commit, 2, 1 / 2)
        if (commit + 4 * backend) % 40 in (5, 6, 7):
            failing |= self._dtype == 1 + backend % 5
        if (commit + 10 * backend) % 100 == 53:
            return [_without_numbers(one, "error", "RuntimeError: the device was lost") for one in self.usual]

        drift = 1.25 ** random.Random(f"{backend} {commit // 12}").random()
        level = self._time * drift ** np.minimum(1.5 * follows, 1) * rng.lognormal(0, 0.03, size)
        level *= np.where(rng.random(size) < 0.01, 1.3, 1) * np.where(self._hit(backend, commit, 3, 1 / 3), 1.4, 1)
        samples = (level[:, None] * rng.uniform(1, 1.1, (size, 5))).astype(int).tolist()
        made = [one | {"times_ns": times} for one, times in zip(self.usual, samples, strict=True)]
        for at in np.flatnonzero(self._hit(backend, commit, 4, 1 / 3)).tolist():
            made[at] |= {name: 3 * made[at][name] for name in ERRORS}
        for at in np.flatnonzero(failing).tolist():
            made[at] = _failed(made[at], at)
        for at in np.flatnonzero(abs(lot - 0.5) < 0.01).tolist():
            made[at] = _without_numbers(made[at], "unsupported", f"no kernel for {made[at]['dtype']}")
        return made

    def _hit(self, backend, commit, trouble, chance):
        """The cases of the operators that have this kind of trouble now."""
        dice = [random.Random(f"{trouble} {backend} {start}") for start in range(commit, max(commit - 30, 0), -1)]
        lasting = [die for age, die in enumerate(dice) if die.random() < chance and die.randint(1, 30) > age]
        return np.isin(self._op, [die.randrange(self.ops) for die in lasting])
