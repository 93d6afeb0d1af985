# @package _global_
# The size of the paper's bank: 2M events with 50 features, here an amount and 49 types.
suite: scaling
data:
  events: 2_000_000
scaling:
  events: [200_000, 600_000, 2_000_000]
  trainers: [1, 2, 4]
  samplers: [1, 2, 4]
  batch_sizes: [200, 1000, 4000]
