"""Headless Chromium, on files alone."""

import os
import shutil
import tempfile

from tests.support import require, run


def chromium(page, *flags):
    require(program := shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        return run(
            *(program, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            *["--no-sandbox"] * (os.geteuid() == 0),
            *("--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"),
            *("--allow-file-access-from-files", *flags, page.as_uri()),
        ).stdout
