"""OpenVINO's IR: a graph in an ``.xml`` file, with its weights in a ``.bin`` file."""
