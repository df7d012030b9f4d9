"""Scanning 100 MB that holds no signal, as a multiple of one `bytes.find(b"RECUSE")` pass."""

import json
import random
import sysconfig
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import interleaved, ratio, table, timed
from doorsign import scan
from tests.support import DOORSIGN, run

SIZE = 100_000_000


def cut(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def corpora():
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = b"".join(file.read_bytes() for file in files).replace(b"ecuse", b"")
    yield "Python source", source
    yield "the same, as JSON", json.dumps(source.decode(errors="replace")).encode()
    yield "a coloured log", b"12:00:01 \x1b[31mERROR\x1b[0m /api/items took 1200 ms, for user 41\n"
    yield "random bytes", random.Random(0).randbytes(1 << 20)


def main():
    rows = []
    for name, sample in corpora():
        data = (sample * (SIZE // len(sample) + 1))[:SIZE]
        text = data.decode(errors="replace")
        with tempfile.NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            blocks = {"content": [{"type": "text", "text": part} for part in cut(text, 10_000)]}
            contenders = {
                "find": timed(data.find, b"RECUSE"),
                "bytes": timed(scan, data),
                "text": timed(scan, text),
                "nested, 10 kB blocks": timed(scan, blocks),
                "100-byte lines": timed(scan, {"lines": cut(text, 100)}),
                "100-byte rows": timed(scan, [{"n": 1, "text": part} for part in cut(text, 100)]),
                "`doorsign scan`": timed(partial(run, timeout=None), *DOORSIGN, "scan", file.name),
            }
            results = interleaved(contenders, rounds=5)
        floor = results.pop("find")
        ratios = (f"{ratio(times, floor):.1f}" for times in results.values())
        rows.append([name, f"{median(floor) * 1000:.0f} ms", *ratios])
    table(["100 MB of", "`find`", *results], rows)


if __name__ == "__main__":
    main()
