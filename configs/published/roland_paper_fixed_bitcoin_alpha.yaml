# @package _global_
defaults: [roland_paper_fixed, _self_]
model: {snapshot: 1200000, roland: {both_ways: true}}
protocol: {both_ways: true, first_test_step: 109}
