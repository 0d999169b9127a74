"""Feed cases to a program that answers each with one JSON line, and outlive its crashes."""

import contextlib
import json
import subprocess
import tempfile
import threading
from collections.abc import Iterator

from cases import Json


def parse(case: Json, line: bytes) -> Json | None:
    with contextlib.suppress(ValueError):
        if isinstance(result := json.loads(line), dict) and result.get("id") == case["id"]:
            return result
    return None


def until_crash(command: list[str], cases: list[Json], timeout: float) -> Iterator[Json]:
    """Each case's result, up to and including an error for the one on which the program breaks."""
    with tempfile.TemporaryFile("w+") as feed:
        feed.writelines(json.dumps(case) + "\n" for case in cases)
        feed.seek(0)
        with subprocess.Popen(command, stdin=feed, stdout=subprocess.PIPE) as program:
            assert program.stdout
            for case in cases:
                watchdog = threading.Timer(timeout, program.kill)
                watchdog.daemon = True
                watchdog.start()
                line = program.stdout.readline()
                if result := parse(case, line):
                    watchdog.cancel()
                    yield result
                    continue
                if line:
                    program.kill()
                status = program.wait()
                watchdog.cancel()
                fault = f"not a result: {line[:60]!r}" if line else f"crashed, or hung for {timeout:g} s (status {status})"
                yield {"id": case["id"], "error": fault, "crashed": True}
                return


def results(command: list[str], cases: list[Json], timeout: float) -> Iterator[Json]:
    """One result per case. Raises `SubprocessError` if the program fails even with no case to run."""
    done = 0
    while done < len(cases):
        for result in until_crash(command, cases[done:], timeout):
            if done == 0 and "crashed" in result:
                subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=timeout)
            done += 1
            yield result
