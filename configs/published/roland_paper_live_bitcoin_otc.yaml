# @package _global_
model: {layers: 4}
train: {meta: 0.9}
