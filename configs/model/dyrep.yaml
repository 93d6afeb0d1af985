# Trivedi et al., 2019: attention feeds the other node's message, and the decoder reads states.
name: dyrep
updater: rnn
message_peer: embedding
decoder_input: state
retrieval_weight: 0.1 # messages are stored detached, so only this loss trains the attention
