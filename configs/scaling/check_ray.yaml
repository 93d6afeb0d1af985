# @package _global_
# Holds the capacity estimate, fitted on two trainers, to whole epochs on two and on three.
defaults:
  - override /cluster: ray
suite: capacity
batch_size: 2000
rounds: 3
events: 40_000
data:
  events: 400_000
cluster:
  trainers: 2
capacity:
  check: true
  events: [1_200_000, 800_000]
  nodes: [600_000, 80_000]
  trainers: [2, 3]
  samplers: 1
