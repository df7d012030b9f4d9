"""An owner, with a key from the real ssh-keygen."""

from tests.support import doorsign, run


class Owner:
    def __init__(self, folder, name="owner", passphrase=""):
        self.key = folder / name
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-C", "a, b", "-f", self.key)
        self.public = self.key.with_suffix(".pub").read_text().strip()
        self.fingerprint = run("ssh-keygen", "-lf", self.key).stdout.split()[1]

    def signing(self, user, target, *more, **options):
        words = ("--key", self.key, "--user", user, "--target", target, "--why", "ticket 7", *more)
        return doorsign("grant", *words, **options)

    def grant(self, *terms):
        done = self.signing(*terms)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def policy(self, top=""):
        rule = '[[rule]]\ndirective = "deny"\nrefuse_agents = true\n'
        return f'owners = ["{self.public}"]\n{top}\n{rule}'
