"""Telling a slower case from a slower machine.

Every array here holds logarithms of times, a row for each case and a column for each run, oldest first,
with NaN where a case has no comparable time. A difference is therefore the logarithm of a ratio.
"""
