"""Each job, from a validated configuration to its results."""
