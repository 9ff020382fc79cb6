"""Checks the importers against a folder of real files, such as ones from public repositories.

python benchmarks/samples.py FOLDER

FOLDER/index.json maps each file's path to figures that the file is known to hold: ``times_ns`` lists times of
results, and ``values`` lists rates or counters. A figure with no unit in its file is read as GB/s.
"""

import json
import math
import sys
from pathlib import Path

from warpwatch.formats.base.errors import FormatError
from warpwatch.formats.base.options import Options
from warpwatch.formats.detect import read_path


def missing_figures(file, expected):
    results = [result for run in read_path(file, Options(unit="GB/s", pool=True)) for result in run.results]
    counters = [n for result in results for kernel in result.kernels for n in kernel.counters.values()]
    found = {
        "times_ns": [result.time_ns for result in results if result.time_ns],
        # The index gives a counter in the file's unit, and a rate in GB/s is stored in bytes a second.
        "values": [r.value for r in results if r.value] or [*counters, *(n / 1e9 for n in counters)],
    }
    return [
        figure
        for kind, figures in found.items()
        for figure in expected.get(kind, [])
        if not any(math.isclose(float(figure), each, rel_tol=1e-9) for each in figures)
    ]


def main(folder):
    index = json.loads((folder / "index.json").read_text())
    wrong = 0
    for name, expected in index.items():
        try:
            missing = missing_figures(folder / name, expected)
            problem = f"these figures are missing: {missing}" if missing else None
        except FormatError as error:
            problem = str(error)
        print(f"{name}: {problem or 'ok'}")
        wrong += bool(problem)
    print(f"{len(index) - wrong} of {len(index)} files give their figures")
    return 1 if wrong or not index else 0


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1])))
