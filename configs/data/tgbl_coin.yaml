# The Temporal Graph Benchmark's stablecoin transfers, for protocol=tgb.
tgb: tgbl-coin
