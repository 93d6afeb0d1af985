# Rossi et al., 2020. Every switch is at its default.
name: tgn
