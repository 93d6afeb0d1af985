# @package _global_
# Holds the capacity estimate to whole epochs at the paper's two sizes.
suite: capacity
batch_size: 1000
rounds: 3
events: 40_000
data:
  events: 400_000
capacity:
  check: true
  events: [300_000, 2_000_000]
  nodes: [231_000, 200_000]
