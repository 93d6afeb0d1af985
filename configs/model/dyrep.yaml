# @package _global_
# Trivedi et al., 2019: attention feeds the other node's message, and the decoder reads states.
model:
  name: dyrep
  updater: rnn
  message_peer: embedding
  decoder_input: state
  retrieval_weight: 0.1 # messages are stored detached, so only this loss trains the attention
train:
  learning_rate: 1.0e-4 # as published; at 1e-3 its validation score swings from epoch to epoch
  patience: 20 # as published; it crosses a long plateau
