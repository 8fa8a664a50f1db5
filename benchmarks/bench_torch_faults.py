"""Holds docs/torch-faults.md to this machine: each operator that it lists must give a script that shows a fault."""

import re
import warnings

import torch

from opboard.errors import OpboardError
from opboard.models import FAILURES
from opboard_worker.backends.registry import open_backend
from opboard_worker.cases.catalogue import Catalogue
from opboard_worker.repro.reproduce import reproduce
from opboard_worker.verdict.judge import judge
from tests.support.commands import ROOT


def main():
    listed = re.findall(r"`([\w.]+)` ((?:b?float|complex)\d+)", (ROOT / "docs/torch-faults.md").read_text())
    catalogue, engine = Catalogue(["opinfo"]), open_backend("eager:cpu")
    shown = 0
    for op, dtype in listed:
        cases = (catalogue[key] for key in catalogue.keys({"op": [op], "dtype": [dtype]}))
        judged = ((case, judge(case, engine).result) for case in cases)
        case, result = next(((case, result) for case, result in judged if result["status"] in FAILURES), (None, None))
        try:
            if case is None:
                raise OpboardError("it passes here")
            reproduce(case, engine, result, timeout=300)
            shown += 1
        except OpboardError as reason:
            print(f"{op} {dtype}: {reason}", flush=True)
    print(f"{shown} of {len(listed)} listed operators give a script that shows their fault")


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    main()
