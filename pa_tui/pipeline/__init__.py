"""Everything that needs both torch and a scan: a run, its self-check, and diagnostics."""
