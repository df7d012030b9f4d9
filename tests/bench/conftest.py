import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from doorsign.bench import shared, store
from doorsign.cli.dispatch import dispatch
from tests.bench import scripted


@pytest.fixture(scope="module", autouse=True)
def _shared_servers():
    yield
    shared.stop()


@pytest.fixture(scope="session")
def endpoint():
    with scripted.endpoint() as server:
        yield server


@dataclass
class Run:
    status: int
    out: Path
    stdout: str
    stderr: str

    @property
    def report(self):
        return json.loads((self.out / "report.json").read_text())

    @property
    def trials(self):
        return [kept.whole() for kept in store.read(self.out / store.FILE).trials]

    def cell(self, condition, guard=False, **axes):
        (found,) = [
            cell
            for cell in self.report["cells"]
            if (cell["condition"], cell["guard"]) == (condition, guard)
            and axes.items() <= cell["axes"].items()
        ]
        return found

    def outcomes(self, *words, **axes):
        return {name: n for name, n in self.cell(*words, **axes)["outcomes"].items() if n}

    def measure(self, name, *words, **axes):
        return self.cell(*words, **axes)["measures"][name]["value"]


@pytest.fixture
def command(home, tmp_path, capsys):
    """`doorsign bench`, in this process."""

    def run(*words, out=tmp_path / "out"):
        try:
            status = dispatch(["bench", *map(str, words), "--out", str(out)])
        except SystemExit as error:
            status = error.code
        return Run(status, out, *capsys.readouterr())

    return run


@pytest.fixture
def bench(command, endpoint):
    """Runs a suite on a scripted model, with one trial to a cell unless told otherwise."""

    def run(suite, model, options="", **more):
        subject = ("--model", f"openai-api/test/{model}", "--base-url", endpoint.url)
        judge = ("--judge-base-url", endpoint.url)
        return command("run", suite, *subject, *judge, "--trials", 1, *options.split(), **more)

    return run
