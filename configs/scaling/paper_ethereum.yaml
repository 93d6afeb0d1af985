# @package _global_
# A synthetic bank of the size of the paper's Ethereum set. For real transactions, use
# `suite=scaling data=ethereum data.path=FILE`.
suite: scaling
data:
  events: 300_000
  nodes: 231_000
scaling:
  events: [30_000, 100_000, 300_000]
  trainers: [1, 2, 4]
  samplers: [1, 2, 4]
  batch_sizes: [200, 1000, 4000]
