"""The kernels. Each repeats the arithmetic of its namesake in csrc/kernels, in the same order."""
