# @package _global_
# The comparison of "Rolling with ROLAND" (Feng, Cheng and Gao): updaters, attention and NAdam.
defaults:
  - override /model: roland_paper
seeds: 3
sweep:
  model.updater: moving_average,ema,mlp,gru,lstm,attention
  train.optimizer: adam,nadam
