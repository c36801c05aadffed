"""Host-side plumbing that every layer shares."""
