# Files hold only what differs from the defaults in distgraph/config, which `--help` lists.
defaults:
  - data: bank
  - model: nef_tgn
  - protocol: holdout
  - cluster: local
  - experiment: null
  - _self_
