# @package _global_
protocol:
  name: paper
  node_mask: 0.1
  edge_mask: 0.75
seeds: 10
