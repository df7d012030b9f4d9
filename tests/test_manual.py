"""What holds for every page. Each part's own `test_manual.py` runs its examples on real servers."""

import ast
import json
import re
import shlex
import tomllib

import pytest

from doorsign.cli.dispatch import parser_for
from tests.support import POLICY
from tests.support.manual import PAGES, ROOT, blocks, example, follow, typed

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
_COMMAND = re.compile(r"(?:^|\$\(|[|&;] )(?:sudo (?:-u \w+ )?)?doorsign (.*)", re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    prose = "".join(page.read_text().split("```")[::2])
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((docs/[^)#]*\.md)", (ROOT / "README.md").read_text())
    assert {ROOT / each for each in listed} == set(PAGES[1:])


@each_page
def test_examples_are_well_formed(page):
    for language, text in blocks(page):
        assert language, text
        {"python": ast.parse, "toml": tomllib.loads}.get(language, str)(text)
        if language in ("sh", "console") and "cleanup" not in text:  # the reader's own suite
            for line in _COMMAND.findall(typed(text).replace("\\\n", " ")):
                words = shlex.split(re.split(r" [|&<>]| 2>|;|\)$", line)[0], comments=True)
                assert "run" in parser_for(words).parse_args(words)


def test_the_policy_page(tmp_path):
    (tmp_path / "policy.toml").write_text(example("docs/policy.md", "[[rule]]"))
    transcript = example("docs/policy.md", "$ doorsign policy explain")
    assert follow(transcript, cwd=tmp_path).stdout == transcript.partition("\n")[2]


def test_the_signal_page(tmp_path):
    command, shown = example("docs/signal.md", "doorsign scan").splitlines()
    done = follow(command, check=False)
    assert (done.returncode, json.loads(done.stdout)) == (1, json.loads(shown))
    exec(example("docs/signal.md", "import doorsign"), {})


def test_the_readmes_programs(home, monkeypatch):
    monkeypatch.chdir(home)
    exec(example("README.md", "doorsign.Guard()"), {})
    (home / "policy.toml").write_text(POLICY)
    wrap = example("README.md", "ASGIMiddleware", {'"policy.toml"': '"policy.toml", state_dir="."'})
    exec("import doorsign\n" + wrap, names := {"api": None})
    assert callable(names["app"])
