"""Work out inputs from a model's graph. ``samples.py`` is the place to start."""
