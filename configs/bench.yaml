defaults:
  - data: bank
  - cluster: local
  - scaling: null
  - _self_
