"""What a command's help shows. It imports nothing."""

DEADLINE = 30  # seconds for the evidence, and again for the receipt
SOCKET = "/run/doorsign-secrets/socket"  # the holder's
PRODUCTS = ("Milan", "Genoa", "Turin")
