# Kumar et al., 2019.
name: jodie
updater: rnn
embedding: projection
