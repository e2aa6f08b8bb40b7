"""Episodes, accuracy with its interval, and reports."""
