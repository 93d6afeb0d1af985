# @package _global_
# The paper's Tables 3 to 6, and with data.label its Tables 7 and 8.
defaults:
  - override /protocol: paper
sweep:
  model: dyrep,jodie,tgn,nef_tgn_paper
  protocol.inductive: false,true
  masks:
    - {protocol.node_mask: 0.1, protocol.edge_mask: 0.75}
    - {protocol.node_mask: 0.75, protocol.edge_mask: 0.1}
    - {protocol.node_mask: 0.75, protocol.edge_mask: 0.75}
