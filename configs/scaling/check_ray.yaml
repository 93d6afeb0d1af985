# @package _global_
# Holds the capacity estimate, fitted on two trainers, to whole epochs on two and on four.
defaults:
  - override /cluster: ray
suite: capacity
batch_size: 2000
rounds: 3
events: 30_000
data:
  events: 200_000
cluster:
  trainers: 2
capacity:
  check: true
  events: [800_000, 600_000]
  nodes: [400_000, 60_000]
  trainers: [2, 4]
  samplers: 1
