"""The first-party backends. They use the same hooks as anyone's."""
