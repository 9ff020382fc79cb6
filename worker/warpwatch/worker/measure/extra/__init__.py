"""The passes that run measured providers again: under Nsight Compute, the sanitizer or the interpreter."""
