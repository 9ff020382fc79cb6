"""A script that prints the name and UUID of the first visible GPU as JSON, or why there is none.

It asks the driver directly, which honours CUDA_VISIBLE_DEVICES just as torch will. It creates no CUDA
context, so it does not disturb a measurement in progress.
"""

import ctypes
import json
import uuid


def probe() -> dict[str, str]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {"absent": "the NVIDIA driver (libcuda.so.1) is not installed"}
    device, name, identity = ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    status = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
        # The first version of this call gives every MIG slice the UUID of its GPU.
        or driver.cuDeviceGetUuid_v2(identity, device)
    )
    if status:
        text = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(text))
        return {"absent": f"the driver says: {(text.value or b'error %d' % status).decode(errors='replace')}"}
    return {"name": name.value.decode(errors="replace"), "uuid": f"GPU-{uuid.UUID(bytes=identity.raw)}"}


if __name__ == "__main__":
    print(json.dumps(probe()))
