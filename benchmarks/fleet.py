"""Made-up results at a fleet's size, for timing the server. Their digits are random, so they compress badly."""

import random

DTYPES = ("float32", "bfloat16", "float16", "float64", "int64", "complex64")


def results(count, seed, ops=700, failing=0.0):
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
        if failing and rng.random() < failing:
            result |= {"status": "fail", "budget_used": 9.0, "message": "3 of 2145 elements differ, in the tail only"}
        made.append(result)
    return made
