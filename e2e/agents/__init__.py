"""Drives real coding agents against the test provider. Start it with e2e/agents/run."""
