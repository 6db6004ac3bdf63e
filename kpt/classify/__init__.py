"""Text classification: the estimator, and the methods behind it."""
