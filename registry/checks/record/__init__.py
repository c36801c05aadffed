"""``record``: learn a project's models and inputs by watching its own program."""
