"""Rules that score queries against a support set."""
