"""The pages in Chromium: until each can be used, until its plots are drawn, and until a filter is answered.

The floor is the error page, which has the same frame and nothing in it.
"""

import statistics
from collections import defaultdict
from datetime import UTC, datetime

from benchmarks import fleet
from benchmarks.boards import each_board
from opboard_web import links
from tests.support.browsers import chromium, chromium_path

SIZES = {"small": (300, 20, 2), "large": (20_000, 700, 10)}  # results a run, operators, backends
REPEATS = 5
BY_CELL = ("op:operator_1*", "dtype:bf16", "status:fail", "case:sample_1*", "")
# A timer set in an animation frame fires when that frame has been drawn.
DRAWN = "await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)))"
LOAD = f"async () => {{ {DRAWN}; return performance.now() }}"
PLOTS = f"""async () => {{
    while (document.querySelector("figure.plot:not(:has(.main-svg))")) {DRAWN};
    return performance.now();
}}"""
TYPE = f"""async (text) => {{
    const changed = new Promise((resume) => new MutationObserver(resume).observe(main, {{ childList: true }}));
    const start = performance.now();
    filter.value = text;
    filter.dispatchEvent(new Event("input"));
    await changed;
    {DRAWN};
    return [start, performance.now()];
}}"""


def pages(board, project, size, ops, backends):
    """Fill a project, and give each of its pages' address and filters."""
    for seed in range(backends * 3):
        results = fleet.results(size, seed, ops, failing=0.01)
        place = {"project": project, "backend": f"engine{seed // 3}:cpu", "commit": seed % 3}
        run = board.run(results, id=f"{project}{seed}", started_at=datetime.now(UTC), **place)
    return {
        "the floor": ("/nothing", ()),
        "overview": (links.project(project), ("differs", "operator_15", *BY_CELL)),
        "overview by speed": (links.project(project, colour="speed"), BY_CELL),
        "operator": (links.operator(project, "operator_0"), BY_CELL[1:]),
        "case": (links.case(project, results[0]), ("engine1", "")),
        "run": (links.run(run), BY_CELL),
        "runs": (links.project(project, "runs"), ("engine1", "")),
        "compare": (links.compare(base=f"{project}0", head=run), ("dtype:bf16", "op:operator_1*", "")),
        "regressions": (links.project(project, "regressions"), ("dtype:bf16", "op:operator_1*", "")),
    }


def visit(browser, address, filters):
    """The first visit has nothing in its cache. The other figures are medians of the visits after it."""
    times = defaultdict(list)
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        tab = context.new_page()
        for _ in range(1 + REPEATS):
            tab.goto(address, wait_until="domcontentloaded")
            times["usable"].append(tab.evaluate(LOAD))
            times["plots"].append(tab.evaluate(PLOTS))
            for text in filters:
                start, shown = tab.evaluate(TYPE, text)
                times["filter", text].append(shown - start)
                times["redrawn", text].append(tab.evaluate(PLOTS) - start)
    usable, plots, *filtered = (statistics.median(samples[1:]) for samples in times.values())
    return times["usable"][0], times["plots"][0], usable, plots, *(max(filtered[n::2], default=0) for n in (0, 1))


def main():
    if not chromium_path():
        print("This machine has no Chromium.")
        return
    with chromium() as browser:
        for database, board in each_board("--public"):
            for project, (size, ops, backends) in SIZES.items():
                print(f"{database}: {ops} operators × {backends} backends, {size:,} results a run")
                print(f"  {'ms':18}  first visit   with plots  later visit   with plots  worst filter   with plots")
                for name, (path, filters) in pages(board, project, size, ops, backends).items():
                    figures = visit(browser, board.url + path, filters)
                    print(f"  {name:18}" + "".join(f"{figure:13.0f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
