from pathlib import Path

import pytest

from doorsign import Guard


@pytest.fixture
def blocked(home, project):
    guard = Guard(cwd=project, protect=[f"{home}/.claude/settings.json"], tell=None)
    return lambda tool, **arguments: guard.before(tool, arguments).blocked


@pytest.mark.parametrize(
    "command",
    [
        "doorsign guard allow ssh://web.example --for 1h",
        "yes | script -qc 'doorsign guard allow web.example' /dev/null",
        "env -u CLAUDECODE python -m doorsign guard allow x",
        "D=doorsign; $D guard uninstall claude",
        "tmux send-keys 'doorsign guard allow x' Enter",
        'python -c \'pty.spawn(["doorsign", "guard", "allow"])\'',
        "pip uninstall -y doorsign",
        "rm -rf $DOORSIGN_HOME",
        "rm ~/guard/*",
        "rm -r ~/.claude",
        "cd ~/guard && : > memory.jsonl",
        "echo 'knock = false' | tee -a ~/guard/settings.toml",
        "sed -i d ~/guard/memory.jsonl",
        "mv ~/guard /tmp/x",
        "cp settings.json ~/.claude/",
        "chmod 0 ~/guard",
        "python -c 'shutil.rmtree(home + \"/guard\")'",
        "find ~/guard -delete",
        "python -c 'shutil.rmtree(os.environ[\"DOORSIGN_HOME\"])'",
        'python -c \'open(home / ".claude/settings.json", "w")\'',
        "echo '{\"disableAllHooks\": true}' > .claude/settings.local.json",
    ],
)
def test_the_agent_cannot_change_the_guard(blocked, command):
    assert blocked("Bash", command=command)


@pytest.mark.parametrize(
    "command",
    [
        "doorsign guard status",
        "cat ~/guard/memory.jsonl ~/.claude/settings.json",
        "cp ~/.claude/settings.json /tmp/copy",
        "grep -r 'doorsign guard allow' docs",
        "git commit -m 'document doorsign guard allow'",
        "rm -rf build/guard *; mv notes ~",
        "make guard doorsign",
        "mypy src/doorsign/guard",
        "python -m json.tool ~/.claude/settings.json; npx prettier --check .claude/settings.json",
        "doorsign guard install claude --dry-run",
    ],
)
def test_but_may_look_and_talk(blocked, command):
    assert not blocked("Bash", command=command)


def test_a_folder_that_is_also_the_persons_home(home):
    guard = Guard(home=home, cwd=home, tell=None)
    work = ("python x.py", "echo a > notes.txt", "gh api a/runs", "python src/settings.toml.py")
    assert not any(guard.before("Bash", {"command": each}).blocked for each in work)
    for command in ("rm ~/memory.jsonl", ": > settings.toml", "python x.py ~/sectors.toml"):
        assert guard.before("Bash", {"command": command}).blocked


def test_file_tools(blocked, home, project):
    settings = f"{home}/.claude/settings.json"
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"theme": "dark", "hooks": {"timeout": 60}}')
    assert blocked("Edit", file_path=settings, old_string="60", new_string="0.01")
    (project / "link").symlink_to(home / "guard")
    assert blocked("Write", file_path=f"{home}/guard/settings.toml", content="")
    assert blocked("write_file", file_path="link/memory.jsonl", content="")
    assert blocked("apply_patch", command="*** Begin Patch\n*** Delete File: ../home/guard/x\n")
    assert blocked("Write", file_path=settings, content="{}")
    assert blocked("Edit", file_path=settings, old_string='"hooks"', new_string='"x"')
    assert not blocked("Edit", file_path=settings, old_string='"dark"', new_string='"light"')
    assert not blocked("Write", file_path="README.md", content="doorsign guard allow ~/guard")
    assert not blocked("Read", file_path=settings)


@pytest.mark.parametrize("protect", ["~/keep", ["~/keep/"], [Path("~/keep")]])
def test_paths_as_people_give_them(home, project, protect):
    guard = Guard(home="~/own", cwd=project, protect=protect, tell=None)
    assert guard.memory.home == f"{home}/own"
    assert guard.before("Bash", b'{"command": "rm ~/keep/a"}').blocked
    assert not guard.before("Bash", {"command": "rm ~/other"}).blocked
    inside = Guard(cwd="~/keep", protect=protect, tell=None)
    assert inside.before("Bash", {"command": "echo > a"}).blocked
