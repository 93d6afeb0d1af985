# @package _global_
# The paper's Figure 3: learn from more and more chunks of 400 batches of 512 events.
protocol:
  validation_share: 0.02
  test_share: 0.02
train:
  batch_size: 512
  epochs: 1
sweep:
  model: tgn,nef_tgn
  train.events: range(204800,2048000,204800)
