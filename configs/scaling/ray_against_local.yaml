# @package _global_
# What Ray costs one trainer.
suite: scaling
rounds: 2
data:
  events: 300_000
scaling:
  launchers: [local, ray]
  repeats: 3
