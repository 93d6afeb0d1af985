defaults:
  - data: bank
  - _self_
