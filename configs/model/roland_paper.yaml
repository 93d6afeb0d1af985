# @package _global_
# You, Du and Leskovec, 2022, as their code runs it. These are the settings for Bitcoin-Alpha; the
# files in published/ hold what differs for another protocol or public set.
defaults:
  - override /protocol: live
model:
  name: roland_paper
  factory: distgraph.models.roland.Roland
  snapshot: auto
  width: 64
  time_width: 32
  layers: 2
  roland:
    updates_all: true
    both_ways: false
    raw_edges: true
    input_blocks: 1
    norm: none
train:
  learning_rate: 0.003
  weight_decay: 0.0005
  averaging: 0
  any_source: true
  snapshot_steps: 100
  snapshot_patience: 5
  restart: true
  meta: 0.8
