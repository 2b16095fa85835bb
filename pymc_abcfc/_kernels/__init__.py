"""Compiles PyTensor graphs to SIMD loops. Knows nothing of ABC."""
