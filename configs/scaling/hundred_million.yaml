# @package _global_
# 100M events among 10M accounts. Takes 15 GB of disk, and 10 GB of memory for the node rows.
suite: scaling
batch_size: 4000
events: 200_000
data:
  events: 100_000_000
scaling:
  events: [1_000_000, 10_000_000, 100_000_000]
  trainers: [1, 2, 4, 8]
  samplers: [1, 2, 4, 8]
  batch_sizes: [200, 1000, 4000, 16000]
