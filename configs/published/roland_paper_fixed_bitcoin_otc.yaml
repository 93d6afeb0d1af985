# @package _global_
defaults: [roland_paper_fixed_bitcoin_alpha, _self_]
model: {layers: 4}
protocol: {first_test_step: 110}
