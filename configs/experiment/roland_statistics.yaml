# @package _global_
# What the counts of pairs, and of nodes, add to ROLAND.
defaults:
  - override /model: roland
seeds: 3
sweep:
  counts:
    - {model.statistics: true, model.roland.pair_statistics: true}
    - {model.statistics: true, model.roland.pair_statistics: false}
    - {model.statistics: false, model.roland.pair_statistics: false}
