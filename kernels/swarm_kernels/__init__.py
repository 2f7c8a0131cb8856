"""numba kernels, their weight layouts and the thread pool. Knows no model and no socket."""
