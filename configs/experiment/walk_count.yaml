# @package _global_
# The paper's section 6: how many walks.
defaults:
  - override /model: nef_tgn_paper
  - override /protocol: paper
sweep:
  model.nef.walks: 2,4,8,16,32
