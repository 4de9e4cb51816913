"""Each detection's uncertainty, split into the sensor's (aleatoric) and the model's (epistemic)."""
