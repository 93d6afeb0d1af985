# @package _global_
# The paper's section 6: how long a walk.
defaults:
  - override /model: nef_tgn_paper
  - override /protocol: paper
sweep:
  model.nef.hops: 1,2,3
