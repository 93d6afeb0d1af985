"""What a trained run is used for: evaluate, embed, predict, update and classify."""
