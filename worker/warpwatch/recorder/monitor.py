"""A script that prints a GPU's limits, and then its clocks for each moment, as lines of JSON.

It runs beside a recorded program, so that the program needs no NVML and loses no time to it.
"""

from __future__ import annotations

import json
import sys
import time

from warpwatch.bench.device.nvml import Sensors

INTERVAL_S = 0.1


def main() -> None:
    sensors = Sensors(sys.argv[1])
    print(json.dumps({"limits": sensors.limits(), "absent": sensors.absent}), flush=True)
    while not sensors.absent:
        sensors.start()
        sensors.read()
        print(json.dumps({"time_ns": time.time_ns(), "clocks": sensors.summary()}), flush=True)
        time.sleep(INTERVAL_S)


if __name__ == "__main__":
    main()
