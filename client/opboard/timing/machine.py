"""What the machine did, as told by the cases that ran on it."""

from math import log

import numpy as np

from opboard.timing.robust import Flags, Indices, Logs, count, median, only, quantiles

MOST_DRIFT = log(1.5)  # machines drift by up to 1.4; a doubling on one that sped up by a quarter is 1.6
BEYOND_DRIFT = log(1.8)
_SHARED = log(1.3)  # what three operators in four must show for a move to be the whole run's
_SAMPLE = 2048
_POOL = 128
_PEERS = 9
_BLOCK = 512  # cases whose peers' moves fit in the processor's cache


class Machine:
    """A bounded pool of cases that stand witness for all the others, so that work grows linearly.

    Cases of one operator tend to change together, so they count as one witness and never speak for each other.
    """

    def __init__(self, moves: Logs, ops: Indices, known_runs: int) -> None:
        """`moves` are times relative to each case's own usual one. Peers are chosen on the first `known_runs`."""
        runs = count(moves)
        usable = np.flatnonzero((2 * runs > runs.max(initial=0)) & ~np.isnan(moves[:, -1]))
        usable = np.random.default_rng(0).permutation(usable)[:_SAMPLE]
        several_ops = len(usable) and (ops[usable] != ops[usable[0]]).any()
        self._moves = moves
        self._known_runs = known_runs
        self._families = ops if several_ops else np.arange(len(ops))
        # Each family gives a case in turn.
        self._pool = usable[np.argsort(_rank_in_group(self._families[usable]), kind="stable")[:_POOL]]
        families, member_of = np.unique(self._families[self._pool], return_inverse=True)
        members = np.full((len(families), moves.shape[1], np.bincount(member_of).max(initial=0)), np.nan, np.float32)
        members[member_of, :, _rank_in_group(member_of)] = moves[self._pool]
        self.witnesses = median(members)  # a row for each operator
        self.drift = np.nan_to_num(median(self.witnesses.T))

    def expected(self, cases: Indices) -> Logs:
        """For each of `cases`, the moves of its peers: those that have moved most like it."""
        pool_families = self._families[self._pool]
        peers = min(_PEERS, len(self._pool) - np.unique(pool_families, return_counts=True)[1].max(initial=0))
        if not peers:
            return np.zeros((len(cases), self._moves.shape[1]), np.float32)
        pool = self._own_part(self._pool)
        known = _tamed(pool[:, : self._known_runs])
        # The quietest cases lie nearest to everything, so each one's own noise is taken off its distance.
        square = (known * known).sum(1)
        gaps = np.sort(square[:, None] + square - 2 * known @ known.T, axis=1)
        square -= gaps[:, min(3, len(pool) - 1)] * 0.7
        expected = np.empty((len(cases), pool.shape[1]), np.float32)
        for start in range(0, len(cases), _BLOCK):
            block = cases[start : start + _BLOCK]
            distance = square - 2 * _tamed(self._own_part(block)[:, : self._known_runs]) @ known.T
            distance[self._families[block, None] == pool_families] = np.inf
            nearest = np.argpartition(distance, peers - 1, axis=1)[:, :peers]
            expected[start : start + _BLOCK] = _middle(pool[nearest.T])
        return expected + self.drift

    def doubt(self, run: Indices | int, drift: Logs, plain: Logs, own: Logs) -> Logs:
        """How much of a case's `own` move at `run` may be the machine's, which moved by `drift`.

        Peers are trusted as far as they were seen to follow such moves before, and no case takes much more of one
        than most do: so what its `plain` move shows beyond that is beyond doubt.
        """
        runs = np.arange(len(self.drift))
        earlier = only(self.drift, runs < np.minimum(runs, self._known_runs)[:, None])
        low, high = quantiles(earlier, 0.1, 0.9)
        seen = np.nan_to_num(high - low)[run]
        doubt: Logs = np.maximum(np.abs(drift) / 3, np.abs(drift) * 1.2 - seen)
        beyond = (plain - np.clip(plain, np.minimum(drift, 0), np.maximum(drift, 0))) * np.sign(own)
        unproven: Logs = np.maximum(np.abs(own) - beyond, 0) + np.abs(drift) / 3
        return np.fmin(doubt, unproven)

    def _own_part(self, cases: Indices) -> Logs:
        return np.nan_to_num(self._moves[cases] - self.drift, copy=False)


def common_move(moves: Logs) -> Logs:
    """The median over witnesses (the last axis), and of two middle values the smaller. One witness shows none."""
    ordered, present = np.sort(moves), count(moves)
    if moves.shape[-1] < 2:
        return np.zeros(moves.shape[:-1], np.float32)
    middle: Logs = np.nan_to_num(np.clip(0, _at(ordered, (present - 1) // 2), _at(ordered, present // 2)))
    return middle


def reach(moves: Logs) -> Logs:
    """How far a common move carried the witnesses that followed it most. Those that ignore it lower the median."""
    common = common_move(moves)
    furthest = np.nan_to_num(quantiles(moves * np.sign(common)[..., None], 0.8)[0])
    signed: Logs = np.sign(common) * np.minimum(furthest, 1.5 * np.abs(common))
    return signed


def is_shared(moves: Logs) -> Flags:
    """Whether most witnesses (the last axis) grew clearly slower."""
    present = count(moves)
    if moves.shape[-1] < 2:
        return np.zeros(moves.shape[:-1], bool)
    shared: Flags = (present > 1) & (_at(np.sort(moves), (present - 1) // 4) >= _SHARED)
    return shared


def _at(ordered: Logs, ranks: Indices) -> Logs:
    return np.take_along_axis(ordered, np.maximum(ranks, 0)[..., None], -1)[..., 0]


def _tamed(moves: Logs) -> Logs:
    """Large moves count less than their size, so that one spike does not choose a case's peers."""
    tamed: Logs = np.arcsinh(moves / np.float32(0.03))
    return tamed


def _middle(layers: Logs) -> Logs:
    """The median of a few large arrays, by a sorting network: far quicker than sorting many short rows."""
    rows = list(layers)
    for end in range(len(rows) - 1, (len(rows) - 1) // 2 - 1, -1):
        for at in range(end):
            rows[at], rows[at + 1] = np.minimum(rows[at], rows[at + 1]), np.maximum(rows[at], rows[at + 1])
    middle: Logs = (rows[(len(rows) - 1) // 2] + rows[len(rows) // 2]) / 2
    return middle


def _rank_in_group(groups: Indices) -> Indices:
    order = np.argsort(groups, kind="stable")
    rank = np.empty(len(groups), np.intp)
    rank[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return rank
