import shutil
from pathlib import Path

from doorsign.doors.door import Door
from doorsign.policy import Visit


def test_version_1_opens_and_keeps_the_rules_contact(tmp_path):
    (tmp_path / "halts").mkdir()
    shutil.copy(Path(__file__).with_name("halt-v1.json"), tmp_path / "halts")
    (policy := tmp_path / "policy.toml").write_text('[[rule]]\ndirective = "warn"\ncontact = "ops"')
    door = Door(policy, tmp_path)
    agent, person = (door.meet(Visit("ssh", "ci-7", agent=flag)) for flag in (True, False))
    assert agent.sentinel == f"RECUSE/0.3 halt; reason=anomaly; contact=ops; id={agent.id}"
    assert (agent.refuses, person.refuses, person.ruling.halt) == (True, False, None)
