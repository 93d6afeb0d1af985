# @package _global_
# Only active nodes are read, computed and written. Settings were chosen on validation edges.
defaults:
  - override /protocol: live
model:
  name: roland
  factory: distgraph.models.roland.Roland
  snapshot: auto
  width: 64
  time_width: 8
  retrieval_weight: 0.1
  statistics: true
  roland:
    decoder_width: 64
train:
  batch_size: 1000
  negatives: 16
  learning_rate: 0.005
  averaging: 0.9
  snapshot_steps: 6
