"""QEMU guests with Debian's kernels, and the tests that need a whole machine."""
