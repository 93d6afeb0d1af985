# @package _global_
# The paper's section 6 and Table 9: how wide a NEF.
defaults:
  - override /model: nef_tgn_paper
  - override /protocol: paper
sweep:
  model.nef.width: 10,20,100
