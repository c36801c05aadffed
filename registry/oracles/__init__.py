"""Make samples for a model, and find the outputs that they should give, and how closely."""
