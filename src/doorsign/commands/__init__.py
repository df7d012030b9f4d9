"""What a shell command will contact, found by reading it. `shell.reach_of` is the way in.

Invariants:
- Nothing is executed, and no name is resolved. Only regular files are opened, and only to read.
- Whatever can't be told is said to be unclear. It is never guessed, and never an error.
"""
