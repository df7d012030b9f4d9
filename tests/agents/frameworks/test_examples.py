import sys
from pathlib import Path

import pytest

from tests.agents.frameworks.harness import REFUSAL
from tests.support import run

EXAMPLES = sorted((Path(__file__).parents[3] / "examples").glob("agent_*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_second_attempt_is_blocked(example, home):
    said = run(sys.executable, example).stdout
    assert said.count("The tool runs") == 1
    assert REFUSAL in said
    assert not (home / "guard").exists()
