"""Whether an answer is right, without a tolerance. `judge.judge` is the way in."""
