"""Readers for the files that tell pip, uv and Poetry what to install."""
