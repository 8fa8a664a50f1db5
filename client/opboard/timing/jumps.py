"""Slowdowns that a single run shows: the last one, against the runs before it."""

from math import log
from typing import NamedTuple

import numpy as np

from opboard.timing.machine import BEYOND_DRIFT, MOST_DRIFT, Machine, common_move, is_shared, reach
from opboard.timing.robust import Flags, Indices, Logs, count, latest, median, scatter, short_history

_SMALLEST = log(1.12)
_SMALLEST_WITHOUT_HISTORY = log(1.2)
_WHOLE_RUN = log(1.6)
_HIGHEST_BAR = log(1.4)  # for noise that is only inferred from other cases
_RECENT = 5  # runs that give a case's present level; with fewer, its noise is unknown
_LONG = 25  # runs after which a machine has shown its spikes
_DEVIATIONS = 5.0
_NOISE_FLOOR = 0.02
_CROWD = 8  # cases that it takes to tell noise from how they differ


class Jumps(NamedTuple):
    whole_run: float | None  # its size, if all of the run is slower than a machine drifts
    rows: Indices
    usual: Logs  # every case's level before the last run


def jumps(times: Logs, ops: Indices, spread: Logs, *, whole_run: bool = True) -> Jumps:
    """`spread` is how far each case's samples scatter within a run. `whole_run` is as for `case_steps`."""
    usual = median(latest(times[:, :-1], _RECENT))
    moves = times - usual[:, None]
    machine = Machine(moves, ops, times.shape[1] - 1)
    witnessed = machine.witnesses[:, -1]
    drift = common_move(witnessed)
    everyone = whole_run and bool(is_shared(witnessed))
    if everyone and drift >= max(_WHOLE_RUN, min(_seen_twice(machine.drift[None, :-1])[0] + _SMALLEST, BEYOND_DRIFT)):
        return Jumps(float(drift), np.empty(0, np.intp), usual)

    # Besides the suspects, a sample of the rest shows how high this machine's spikes go.
    suspect = moves[:, -1] >= _SMALLEST / 2
    sample = ~np.isnan(moves[:, -1]) & (np.arange(len(moves)) % (len(moves) // 4096 + 1) == 0)
    rows = np.flatnonzero(suspect | sample)
    moves, spread = moves[rows], spread[rows]
    own = moves - machine.expected(rows)
    own -= median(latest(own[:, :-1], _RECENT))[:, None]
    rise, plain = own[:, -1], moves[:, -1]
    bar = np.hypot(_bar(own, sample[rows], spread), machine.doubt(-1, reach(witnessed), plain, rise))
    # What the base itself had already is not this run's doing.
    over_base = rise - latest(own[:, :-1], 1)[:, 0]
    slower = (rise >= bar) & (over_base >= bar / 2) & (plain >= np.minimum(rise / 2, _SMALLEST))
    if not everyone:
        # Peers hide a jump that they took too, which is right only as far as a machine drifts.
        past = moves[:, :-1]
        highest = np.fmax(_seen_twice(past), latest(past, 1)[:, 0]) + _SMALLEST
        slower |= plain >= np.maximum(np.maximum(BEYOND_DRIFT, highest), 2 * spread)
    return Jumps(None, rows[slower], usual)


def _bar(own: Logs, sample: Flags, spread: Logs) -> Logs:
    """How far each case must rise above its peers to stand clear of its noise."""
    past, runs = own[:, :-1], count(own[:, :-1])
    known = runs >= _RECENT
    noise = np.hypot(scatter(past) * short_history(runs), _NOISE_FLOOR)
    # On a machine where quiet cases have spiked before, any of them may be next.
    surprises = np.where(past > 3 * noise[:, None], past, 0)[sample & known].max(axis=0, initial=0.0)
    spikes = min(2 * _seen_twice(surprises[None])[0], _HIGHEST_BAR)
    own_bar = np.minimum(_DEVIATIONS * noise, np.maximum(MOST_DRIFT, 2.5 * noise))

    # While history is short, how much the cases disagree about this run stands in for it.
    disagreement = float(np.median(np.abs(own[sample, -1]))) if sample.sum() >= _CROWD else 0.0
    guess = min(_SMALLEST_WITHOUT_HISTORY + 20 * disagreement, _HIGHEST_BAR)
    from_history = np.maximum(np.maximum(own_bar, spikes), guess * (1 - runs / _LONG))
    bar: Logs = np.where(known, from_history, np.maximum(guess, 2 * spread))
    np.maximum(bar, _seen_twice(past) + _SMALLEST, out=bar)
    return bar


def _seen_twice(past: Logs) -> Logs:
    """Each row's second highest value: one accident does not raise the bar for good."""
    return np.sort(np.nan_to_num(past))[:, -2:][:, 0]
