name: tgb
