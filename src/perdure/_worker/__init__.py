"""Claims runs, makes their attempts and commits their transitions."""
