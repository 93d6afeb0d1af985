name: dyglib
validation_share: 0.15
test_share: 0.15
