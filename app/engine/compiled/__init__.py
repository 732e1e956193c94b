"""What kernels are built from. No other code touches the internals of numba or llvmlite.

- `jit`: the decorators that compile a function.
- `cache`: where compiled kernels are kept, and when they are stale.
- `helper_compiler`: a quicker compilation of the functions that only kernels call.
- `intrinsics`, `simd`: machine instructions, and a vector of eight floats.
- `words`: vectors of eight integers, for histograms in fixed point.
- `split_vectors`: a tree's splits, tested on a block of rows at once.
- `random`, `sorted_search`: random numbers and `searchsorted` for compiled code.
"""
