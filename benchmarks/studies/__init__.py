"""The experiments behind the paper's tables and figures. Each returns plain values, for JSON."""
