# @package _global_
model:
  width: 128
  time_width: 16
  roland: {input_blocks: 2, reads_receiver: true, norm: batch}
train: {learning_rate: 0.3, meta: null}
