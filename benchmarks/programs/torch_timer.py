"""Times with torch.utils.benchmark."""

import torch
from kernels import PROVIDERS
from torch.utils.benchmark import Timer

for n in (2**26, 2**27):
    x = torch.randn(n, device="cuda")
    for name, add in PROVIDERS.items():
        add(x, x)
        timer = Timer(
            "add(x, x)", globals={"add": add, "x": x}, label="add", sub_label=str(n), description=name
        )
        print("figure", name, n, timer.blocked_autorange(min_run_time=0.1).median * 1000)
