"""Choose demonstrations by whether the model knows their answers."""
