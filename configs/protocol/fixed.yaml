# @package _global_
protocol:
  name: fixed
  test_share: 0.2
eval:
  ranked_events: 1000
