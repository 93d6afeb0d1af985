# Files hold only what differs from the defaults in distgraph/config, which `--help` lists.
defaults:
  - data: bank
  - protocol: holdout
  - model: nef_tgn
  - optional published: ${model}_${protocol}_${data}
  - cluster: local
  - experiment: null
  - _self_
