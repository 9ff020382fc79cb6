"""Damages result files at random. An importer must either read each one or refuse it with a message.

python benchmarks/fuzz.py ROUNDS FILE...
A file that breaks an importer is left in the current folder, so that you can turn it into a test.
"""

import random
import re
import sys
import traceback
from collections import Counter
from pathlib import Path

from warpwatch.analysis.findings.explain import explain
from warpwatch.formats.base.options import Options
from warpwatch.formats.detect import read_bytes
from warpwatch.schema.errors import WarpwatchError

BAD_VALUES = [
    *b'nan inf -1 0 1e999 1e-999 null true [] {} " , ; \0 \xff \\ud800 n/a 1,5'.split(),
    b"",
    b"9" * 400,
]


def damaged(data, rng):
    for _ in range(rng.randint(1, 3)):
        lines, words = data.split(b"\n"), list(re.finditer(rb"[\w.]+", data[:200_000]))
        at, other = rng.randrange(len(lines)), rng.randrange(len(lines))
        match rng.randrange(6):
            case 0:
                data = data[: rng.randint(0, len(data))]
            case 1:
                data = b"\n".join(lines[:at] + lines[at + 1 :])
            case 2:
                data = b"\n".join([*lines[:at], lines[other], *lines[at:]])
            case _ if words:
                word = rng.choice(words)
                data = data[: word.start()] + rng.choice(BAD_VALUES) + data[word.end() :]
    return data


def main(rounds, files):
    outcomes = Counter()
    for file in files:
        whole = file.read_bytes()
        for seed in range(rounds):
            data = damaged(whole, random.Random(seed))
            try:
                for run in read_bytes(file.name, data, Options(device="Any", unit="GB/s")):
                    run.to_json()
                    explain(run)
                outcomes["read"] += 1
            except WarpwatchError:
                outcomes["refused"] += 1
            except Exception:
                traceback.print_exc()
                Path(f"fuzz-{seed}-{file.name}").write_bytes(data)
                outcomes["broke"] += 1
    print(dict(outcomes))
    return 1 if outcomes["broke"] else 0


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(main(int(sys.argv[1]), list(map(Path, sys.argv[2:]))))
