"""weft beside PyTorch and JAX, on workloads that are written once for all three."""
