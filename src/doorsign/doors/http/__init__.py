"""The HTTP door: middleware for Python applications, and configuration for the servers in front."""

HEADER = "Recuse-Signal"
