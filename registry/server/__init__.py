"""A read-only package index that offers only verified releases."""
