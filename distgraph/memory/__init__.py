"""Node memory: a table of rows, each with one owner, and the exchange between owners."""
