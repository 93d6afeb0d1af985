# @package _global_
protocol:
  name: live
eval:
  ranked_events: 1000
  ranked_negatives: 1000
