# @package _global_
# The default: the paper's parts, with switches chosen on validation data.
model:
  name: nef_tgn
  width: 64
  time_width: 32
  statistics: true
  retrieval_weight: 0.1
  nef:
    in_messages: true
    in_decoder: true
train:
  historical_share: 0.04
