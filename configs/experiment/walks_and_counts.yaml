# @package _global_
# What the default model's walks add to its counts, and the other way round.
seeds: 3
sweep:
  parts:
    - {model.statistics: true, model.nef.in_decoder: true, model.nef.in_messages: true}
    - {model.statistics: true, model.nef.in_decoder: false, model.nef.in_messages: false}
    - {model.statistics: false, model.nef.in_decoder: true, model.nef.in_messages: true}
    - {model.statistics: false, model.nef.in_decoder: false, model.nef.in_messages: false}
