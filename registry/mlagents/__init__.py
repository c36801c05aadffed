"""Everything about Unity ML-Agents: policies, their runtime, recordings, prefabs and suites."""
