# @package _global_
# Two one-thread trainers against one, on plans that were made before the clock starts.
suite: scaling
batch_size: 4000
rounds: 3
data:
  events: 300_000
cluster:
  threads: 1
scaling:
  trainers: [1, 2]
  plan_ahead: true
  repeats: 3
