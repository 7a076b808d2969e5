"""Many spectra at once: batches, comparisons of methods, benchmarks, and their reports."""
