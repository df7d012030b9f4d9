"""What a command's help shows. It imports nothing."""

ROUNDS, SECONDS, WAIT = 5, 120, 600
UNSAFE = "--unsafe-outside-model"
