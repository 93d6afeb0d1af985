# @package _global_
# Projects a billion events, and the tens of billions of nodes that the paper aims at. The short
# run's plans are made ahead, as if samplers had cores of their own.
defaults:
  - override /cluster: ray
suite: capacity
batch_size: 4000
rounds: 3
data:
  events: 2_000_000
cluster:
  trainers: 2
  threads: 1
scaling:
  plan_ahead: true
capacity:
  events: [1e8, 1e9, 1e9, 1e10, 2e11]
  nodes: [1e7, 1e8, 1e8, 1e9, 2e10]
  trainers: [8, 8, 64, 64, 512]
  samplers: [8, 8, 64, 64, 512]
