"""Event logs, their history index and their features."""
