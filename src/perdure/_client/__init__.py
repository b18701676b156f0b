"""Starts, reads and steers runs. It needs the database, and no worker."""
