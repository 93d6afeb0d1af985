# The Temporal Graph Benchmark's Wikipedia edits, for protocol=tgb.
tgb: tgbl-wiki
bipartite: true
