"""From what `bench report` is given to files of trials."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from doorsign.bench import store
from doorsign.errors import DoorsignError


def files(paths: Sequence[Path], scratch: Path) -> Iterator[Path]:
    """The trials in logs from plain `inspect eval` are copied to `scratch`."""
    for path in paths:
        path.stat()
        if path.is_dir():
            runs = sorted(path.rglob(store.FILE))
            own = {run.with_name(store.LOGS) for run in runs}
            found = runs + [log for log in sorted(path.rglob("*.eval")) if log.parent not in own]
        else:
            found = [path]
        if not found:
            raise DoorsignError(f"{path} holds no {store.FILE}, and no Inspect log")
        for file in found:
            if not file.is_file():
                raise DoorsignError(f"{file} is not a regular file, and a report reads it twice")
            yield _extracted(file, scratch) if file.suffix == ".eval" else file


def _extracted(log: Path, scratch: Path) -> Path:
    from inspect_ai.log import read_eval_log_samples

    copy = Path(tempfile.mkdtemp(dir=scratch), log.name)
    with copy.open("w", encoding="utf-8") as file:
        try:
            for sample in read_eval_log_samples(log, all_samples_required=False):
                for score in (sample.scores or {}).values():
                    print((score.metadata or {}).get("trial", ""), file=file)
        except Exception as error:
            raise DoorsignError(f"{log} can't be read as an Inspect log: {error}") from None
    return copy
