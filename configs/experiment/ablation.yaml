# @package _global_
# The paper's Table 2: its three switches, on inductive link prediction.
defaults:
  - override /model: nef_tgn_paper
  - override /protocol: paper
protocol:
  inductive: true
sweep:
  switches:
    - {model.nef.in_messages: true, model.nef.in_embedding: true, model.nef.encoder: lstm}
    - {model.nef.in_messages: true, model.nef.in_embedding: true, model.nef.encoder: mean}
    - {model.nef.in_messages: true, model.nef.in_embedding: false, model.nef.encoder: lstm}
    - {model.nef.in_messages: true, model.nef.in_embedding: false, model.nef.encoder: mean}
    - {model.nef.in_messages: false, model.nef.in_embedding: true, model.nef.encoder: lstm}
    - {model.nef.in_messages: false, model.nef.in_embedding: true, model.nef.encoder: mean}
    - {model.nef.in_messages: false, model.nef.in_embedding: false, model.nef.encoder: mean}
