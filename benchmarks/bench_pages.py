"""The overview of 700 operators on 10 backends, in Chromium: until it is drawn, and until a filter is answered."""

import statistics
import tempfile
from datetime import UTC, datetime

from benchmarks import fleet
from tests.support.browsers import chromium, chromium_path
from tests.support.servers import serve

FILTERS = ("op:operator_3*", "dtype:bf16", "status:fail", "differs", "operator_35", "case:sample_1*", "")
REPEATS = 5
# A timer set in an animation frame fires when that frame has been drawn.
DRAWN = "await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)))"
LOAD = f"async () => {{ {DRAWN}; return performance.now() }}"
TYPE = f"""async (text) => {{
    const changed = new Promise((resume) => new MutationObserver(resume).observe(main, {{ childList: true }}));
    const start = performance.now();
    filter.value = text;
    filter.dispatchEvent(new Event("input"));
    await changed;
    {DRAWN};
    return performance.now() - start;
}}"""


def main():
    if not chromium_path():
        print("This machine has no Chromium.")
        return
    with tempfile.TemporaryDirectory() as folder, serve(f"sqlite:///{folder}/board.db", "--public") as board:
        for backend in range(10):
            results = fleet.results(20_000, backend, failing=0.01)
            board.run(results, backend=f"engine{backend}:cpu", started_at=datetime.now(UTC))
        times = {}
        with chromium() as browser:
            tab = browser.new_page(viewport={"width": 1440, "height": 900})
            for _ in range(REPEATS):
                tab.goto(f"{board.url}/p/{board.project}")
                times.setdefault("load", []).append(tab.evaluate(LOAD))
                for text in FILTERS:
                    times.setdefault(f"filter “{text}”", []).append(tab.evaluate(TYPE, text))
    print("The overview: 700 operators × 6 dtypes × 10 backends, 200,000 results")
    for name, samples in times.items():
        print(f"  {name:32}{statistics.median(samples):6.0f} ms")


if __name__ == "__main__":
    main()
