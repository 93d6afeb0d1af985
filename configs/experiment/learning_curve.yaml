# @package _global_
# The paper's Figure 3: learn from more and more chunks. Each is a tenth, as on its 2M events.
protocol:
  validation_share: 0.02
  test_share: 0.02
train:
  batch_size: 512
  epochs: 1
sweep:
  model: tgn,nef_tgn
  train.share: 0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1.0
