"""The SQLite file through which the engine and its viewers talk."""
