"""Run suites and models on releases, and turn what happens into verdicts."""
