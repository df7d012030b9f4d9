"""The PostgreSQL door: a proxy that adds the signal to a login, and then only moves bytes."""
