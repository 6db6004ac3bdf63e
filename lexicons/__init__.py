"""Data files. This folder installs as `kpt.lexicons`."""
