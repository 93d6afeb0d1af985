# @package _global_
# Every named model but the paper's, under DyGLib's protocol.
defaults:
  - override /protocol: dyglib
seeds: 3
sweep:
  model: edgebank,dyrep,jodie,tgn,nef_tgn
