"""The loops that train and replay a stream model, and the run folder that they fill."""
