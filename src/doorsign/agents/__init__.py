"""Agent hosts and frameworks. Each module only translates: the guard decides."""
