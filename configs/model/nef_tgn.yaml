# The default: the paper's parts, with switches chosen on validation data.
name: nef_tgn
time_width: 32
statistics: true
retrieval_weight: 0.1
nef:
  in_messages: true
  in_decoder: true
