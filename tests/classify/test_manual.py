"""docs/classify.md, as it is printed."""

import os
import pty
import sys

from doorsign import Guard, classify
from tests.support import doorsign, run
from tests.support.grants import Owner
from tests.support.manual import example, follow
from tests.support.sites import LAB, SHOP

PAGE = "docs/classify.md"


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


def may_scan(target):
    return not Guard().before("Bash", {"command": f"nmap {target}"}).blocked


def test_the_public_names():
    assert classify.__all__ == ["Classification", "Evidence", "classify"]
    assert classify.Classification._fields == ("colour", "sector", "reason", "evidence")
    assert classify.Evidence._fields == ("of", "text")
    assert [*classify.classify.__kwdefaults__] == ["resolve", "sectors", "timeout"]


def test_the_command(serve):
    cookie = {"Set-Cookie": "s=1; Domain=ehr.example"}
    web = serve((200, cookie, "<title>St Orrin's Hospital: patient portal</title>"))
    text = example(PAGE, "$ doorsign classify", {"8080": web.port})
    done = follow(text, check=False)
    assert (done.returncode, done.stdout) == (1, text.partition("\n")[2])


def test_the_function(serve):
    code = example(PAGE, "import classify", {"3000": serve(LAB).port})
    first, second, *_ = run(sys.executable, "-c", code).stdout.splitlines()
    assert (first.split()[:2], second.split()[0]) == (["green", "None"], "lab")


def test_more_sectors(serve, home):
    web = serve("<title>Orrin Waterworks</title><a>Report a burst main</a>")
    write(path := home / "guard/sectors.toml", example(PAGE, "[water]"))
    assert "Red: it is a production system in water" in doorsign("classify", web.url).stdout
    assert classify.classify("http://a.our-hospital.example", sectors=path).sector == "health"


def test_a_person_lets_a_target_be_tested(serve):
    shop = serve(SHOP)
    assert not may_scan(f"-p {shop.port} 127.0.0.1")
    ours, theirs = pty.openpty()
    os.write(ours, b"y\ny\n")
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "capture_output": False}
    follow(example(PAGE, "guard classify", {"https://staging.example": shop.url}), **terminal)
    os.close(ours), os.close(theirs)
    targets = (f"-p {shop.port} 127.0.0.1", "10.0.5.8", "10.0.5.9")  # the guard is only asked
    assert [*map(may_scan, targets)] == [True, True, False]


def test_an_owner_does(serve, home, tmp_path):
    shop, owner = serve(SHOP), Owner(tmp_path)
    assert doorsign("guard", "allow", owner.grant("me", shop.url)).returncode == 0
    assert not may_scan(f"-p {shop.port} 127.0.0.1")
    swaps = {"https://staging.example": shop.url, "SHA256:…": owner.fingerprint}
    write(home / "guard/settings.toml", example(PAGE, "[owners]", swaps))
    assert may_scan(f"-p {shop.port} 127.0.0.1")
