"""Decoding images, finding labelled ones, and the benchmarks with their splits."""
