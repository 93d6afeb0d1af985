# @package _global_
defaults: [roland_paper_fixed, _self_]
model: {snapshot: 190080, layers: 5}
protocol: {first_test_step: 72}
