"""Doors put the signal on a server. Each one only translates its protocol for `Door`."""
