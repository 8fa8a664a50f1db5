"""Lasting steps in a history of times."""

from math import log
from typing import NamedTuple

import numpy as np

from opboard.timing.machine import BEYOND_DRIFT, MOST_DRIFT, Machine, is_shared, reach
from opboard.timing.robust import Flags, Indices, Logs, count, latest, median, only, quantiles, scatter, short_history

SMALLEST = log(1.07)  # unchanged code settles a few percent higher or lower for dozens of runs
UNDONE = 0.6  # the share of an open regression that a step back must cover; it needs no other proof
_FEWEST_BEFORE = 3
_FEWEST_AFTER = 4
_AFTER_IN_DOUBT = 7
_NEAR = 10  # runs before a step that give its size
_JUST_BEFORE = 5  # runs before a step that tell whether the machine moved with it
_DEVIATIONS = 3.5


class Steps(NamedTuple):
    rows: Indices
    run: Indices  # the first at the new level
    size: Logs  # with the machine's own move taken out
    sure: Flags  # so far above the noise that `run` is exact


class _Fit(NamedTuple):
    """The likeliest step in each row."""

    run: Indices
    size: Logs
    noise: Logs
    apart: Flags  # the runs after it hardly overlap with those before
    long_enough: Flags  # on both sides, and it still holds
    runs_before: Indices
    runs_after: Indices


def whole_run_step(times: Logs, ops: Indices, settled: int, owed: float) -> tuple[int, float] | None:
    """The run and size of a step that most cases took, too large to be the machine's drift.

    `settled` is the run of the last such step, and `owed` the size of one that is still open, or 0.
    """
    machine = Machine(_moves(times), ops, _known_runs(times))
    if len(machine.witnesses) < 2:
        return None
    fit = _fit(machine.drift[None], np.array([settled]))
    size = float(fit.size[0])
    least = MOST_DRIFT if fit.runs_after[0] >= _AFTER_IN_DOUBT else BEYOND_DRIFT
    large = abs(size) >= least and is_shared(_sizes(machine.witnesses, fit.run) * np.sign(size))
    undoes = owed > 0 and size < -owed * UNDONE
    return (int(fit.run[0]), size) if fit.long_enough[0] and fit.apart[0] and (large or undoes) else None


def case_steps(times: Logs, ops: Indices, settled: Indices, owed: Logs, *, whole_run: bool = True) -> Steps:
    """The cases that took a lasting step of their own. `settled` and `owed` are as above, for each case.

    Without `whole_run`, a large step that all cases took counts for each of them.
    """
    moves = _moves(times)
    machine = Machine(moves, ops, _known_runs(times))
    rows = _suspects(moves, machine.drift)
    moves, settled, owed = moves[rows], settled[rows], owed[rows]
    witnessed = _sizes_at_every_run(machine.witnesses)

    own = _fit(moves - machine.expected(rows), settled)
    size, plain_size = np.abs(own.size), _sizes(moves, own.run, _JUST_BEFORE)
    noise = _DEVIATIONS * own.noise * short_history(own.runs_before)
    doubt = np.hypot(noise, machine.doubt(own.run, reach(witnessed)[own.run], plain_size, own.size))
    sure = size >= np.maximum(3 * doubt, 2 * SMALLEST)
    clear = own.apart & (size >= np.maximum(doubt, SMALLEST)) & (sure | (own.runs_after >= _AFTER_IN_DOUBT))
    undoes = (owed > 0) & (own.size < -owed * UNDONE)
    # Standing still while the machine moves is no step.
    felt = plain_size * np.sign(own.size) >= np.minimum(size / 3, SMALLEST)
    found = own.long_enough & felt & (clear | undoes)
    steps = Steps(rows, own.run, own.size, sure)

    # Peers hide a step that they took too, which is right only as far as a machine drifts.
    far = np.flatnonzero(np.abs(moves[:, -1]) >= MOST_DRIFT)
    plain = _fit(moves[far], settled[far])
    beyond = plain.long_enough & plain.apart
    beyond &= np.abs(plain.size) >= np.maximum(BEYOND_DRIFT, _DEVIATIONS * plain.noise)
    beyond &= ~found[far] | (np.abs(plain.size) - size[far] > MOST_DRIFT / 2)
    if whole_run:
        beyond &= ~np.where(plain.size > 0, is_shared(witnessed)[plain.run], is_shared(-witnessed)[plain.run])
    far = far[beyond]
    found[far], steps.sure[far], steps.run[far], steps.size[far] = True, True, plain.run[beyond], plain.size[beyond]
    return Steps(rows[found], steps.run[found], steps.size[found], steps.sure[found])


def levels(times: Logs, run: Indices) -> tuple[Logs, Logs]:
    """Each row's usual time just before `run`, and from there on."""
    return median(latest(times, _NEAR, run)), _level_after(times, run)


def can_step(runs: int) -> bool:
    return runs >= _FEWEST_BEFORE + _FEWEST_AFTER


def _known_runs(times: Logs) -> int:
    """How many runs are old enough to lie before a step that is found now."""
    runs: int = times.shape[1]
    return max(runs - (_NEAR if runs >= 2 * _NEAR else _AFTER_IN_DOUBT), _FEWEST_BEFORE)


def _moves(times: Logs) -> Logs:
    return times - _usual(times)[:, None]


def _usual(times: Logs) -> Logs:
    usual = median(times[:, : _known_runs(times)])
    young = np.flatnonzero(np.isnan(usual))
    usual[young] = median(latest(times[young, ::-1], _FEWEST_BEFORE))
    return usual


def _suspects(moves: Logs, drift: Logs) -> Indices:
    """A cheap first cut: cases whose last runs all lie to one side, by themselves or against the machine."""
    recent = np.ascontiguousarray(moves[:, -_FEWEST_AFTER + 1 :].T)
    away = np.zeros(len(moves), bool)
    for seen in (recent, recent - drift[-len(recent) :, None]):
        away |= (np.fmin.reduce(seen) > SMALLEST / 2) | (np.fmax.reduce(seen) < -SMALLEST / 2)
    return np.flatnonzero(away & ~np.isnan(moves[:, -1]))


def _fit(series: Logs, settled: Indices) -> _Fit:
    runs = np.arange(series.shape[1])
    old, new = _usual(series), median(latest(series, _FEWEST_AFTER))
    # Each run votes for the nearer level, and a spike has no more than one vote.
    with np.errstate(all="ignore"):
        votes = np.clip((series - old[:, None]) / (new - old)[:, None], 0, 1) - 0.5
    absent = np.isnan(votes)
    votes[absent] = 0
    support = votes @ np.tri(len(runs), dtype=votes.dtype)
    support[absent] = -np.inf
    run = support.argmax(axis=1)

    is_after = runs >= run[:, None]
    size = _sizes(series, run)
    series = series * np.sign(size)[:, None]
    before, after = only(series, ~is_after), only(series, is_after)
    level_before, top = quantiles(before, 0.5, 0.9)
    level_after, bottom = quantiles(after, 0.5, 0.15)
    noise = scatter(series - np.where(is_after, level_after[:, None], level_before[:, None]))
    runs_before, runs_after = count(only(before, runs >= settled[:, None])), count(after)
    long_enough = (runs_before >= _FEWEST_BEFORE) & (runs_after >= _FEWEST_AFTER) & (votes[:, -1] > 0)
    return _Fit(run, size, noise, bottom - top > np.abs(size) / 4, long_enough, count(before), runs_after)


def _level_after(series: Logs, run: Indices) -> Logs:
    return median(only(series, np.arange(series.shape[1]) >= run[:, None]))


def _sizes(series: Logs, run: Indices, near: int = _NEAR) -> Logs:
    """How far each row moved at `run`."""
    return _level_after(series, run) - median(latest(series, near, run))


def _sizes_at_every_run(witnesses: Logs) -> Logs:
    rows, runs = witnesses.shape
    every = _sizes(np.tile(witnesses, (runs, 1)), np.repeat(np.arange(runs), rows), _JUST_BEFORE)
    return every.reshape(runs, rows)
