"""Each detection's doubt, split into the sensor's (aleatoric) and the model's (epistemic)."""
