"""Why a kernel is slow: its bound, and its faults by their estimated cost."""
