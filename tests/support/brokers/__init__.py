"""Real brokers, each started once for a run and shared by its tests."""
