# @package _global_
# Makarov et al., 2021, as the text describes it.
model:
  name: nef_tgn_paper
  time_code: fourier
  decoder_layers: 3
  nef:
    in_messages: true
    in_embedding: true
    hops: 1
    bias: decay
    decay: 1.0e-6
    features: true
    width: 100
    encoder: lstm
train:
  learning_rate: 3.0e-4
  averaging: 0
