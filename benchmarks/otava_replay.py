"""Replays timing histories through Apache Otava with its defaults. It runs in Otava's own environment.

Standard input: JSON, a list of times for each case. Output: [case, first slow run, run that showed it] for each alarm.
"""

import json
import sys

from otava.analysis import compute_change_points
from otava.series import AnalysisOptions

FIRST = 7  # runs, as for opboard

options = AnalysisOptions()
alarms = {}
for case, times in enumerate(json.load(sys.stdin)):
    for runs in range(FIRST, len(times) + 1):
        found, _ = compute_change_points(times[:runs], options.window_len, options.max_pvalue, options.min_magnitude)
        for point in found:
            if point.stats.forward_rel_change() > 0:
                alarms.setdefault((case, int(point.index)), runs - 1)
json.dump([[*key, seen] for key, seen in alarms.items()], sys.stdout)
