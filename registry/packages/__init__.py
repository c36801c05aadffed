"""Manifests, locks and registry clients."""
