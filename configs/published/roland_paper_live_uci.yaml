# @package _global_
model: {layers: 8, roland: {norm: batch}}
train: {learning_rate: 0.01, meta: 0.5}
