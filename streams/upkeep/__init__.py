"""Keeping a data directory small and safe: compaction, retention and backups."""
