"""Feed cases to a program that answers each with one JSON line, and outlive its crashes."""

import contextlib
import json
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from itertools import chain

from cases import Json, stored_bytes

# Enough to keep all cores compiling, and few enough for the inputs and outputs of a batch to fit on the device.
BATCH_CASES = 32


def batched(cases: list[Json], batch_bytes: float) -> Iterator[list[Json]]:
    """Runs of cases that a program may prepare at once."""
    batch: list[Json] = []
    for case in cases:
        if batch and (len(batch) == BATCH_CASES or sum(map(stored_bytes, [*batch, case])) > batch_bytes):
            yield batch
            batch = []
        batch.append(case)
    yield from filter(None, [batch])


def parse(case: Json, line: bytes) -> Json | None:
    with contextlib.suppress(ValueError):
        if isinstance(result := json.loads(line), dict) and result.get("id") == case["id"]:
            return result
    return None


def until_crash(command: list[str], batches: list[list[Json]], timeout: float) -> Iterator[Json]:
    """Each case's result, up to and including an error for the one on which the program breaks."""
    with tempfile.TemporaryFile("w+") as feed:
        feed.writelines(json.dumps(batch) + "\n" for batch in batches)
        feed.seek(0)
        with subprocess.Popen(command, stdin=feed, stdout=subprocess.PIPE) as program:
            assert program.stdout
            for case in chain.from_iterable(batches):
                watchdog = threading.Timer(timeout, program.kill)
                watchdog.daemon = True
                watchdog.start()
                line = program.stdout.readline()
                if result := parse(case, line):
                    watchdog.cancel()
                    yield result
                    if "fatal" in result:  # The program asks to be started anew.
                        return program.kill()
                    continue
                if line:
                    program.kill()
                status = program.wait()
                watchdog.cancel()
                fault = f"not a result: {line[:60]!r}" if line else f"crashed, or hung for {timeout:g} s (status {status})"
                yield {"id": case["id"], "error": fault, "crashed": True}
                return


def results(command: list[str], cases: list[Json], timeout: float, batch_bytes: float) -> Iterator[Json]:
    """One result per case. Raises `SubprocessError` if the program fails even with no case to run."""
    batches, started = list(batched(cases, batch_bytes)), False
    while batches:
        for result in until_crash(command, list(batches), timeout):
            batch = batches.pop(0)
            if "crashed" in result and not started:
                subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=timeout)
            started = True
            if "crashed" in result and len(batch) > 1:  # Any of them may be to blame, so each gets another try alone.
                batches[:0] = ([case] for case in batch)
                continue
            batches[:0] = [batch[1:]] if batch[1:] else []
            yield result
