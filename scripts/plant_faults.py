#!/usr/bin/env python3
"""Plants the faults of tests/planted_faults.toml in a copy of the tree, and checks that a test catches each.

All are planted at once, each behind a switch that an environment variable sets, so the copy is built only once.
"""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
COPY = TARGET / "planted"

SWITCH = """
static FAULT: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| std::env::var("FAULT").unwrap());
"""


def replace(file: str, old: str, new: str) -> None:
    text = (COPY / file).read_text()
    if text.count(old) != 1:
        sys.exit(f"{file} has `{old}` {text.count(old)} times, but a fault needs it once")
    (COPY / file).write_text(text.replace(old, new))


def plant(faults: dict[str, dict[str, str]]) -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    shutil.copytree(ROOT, COPY, ignore=shutil.ignore_patterns(".*", TARGET.name))
    # Under the same version, cargo would take the faulty build for the tree's own.
    replace("Cargo.toml", '\nversion = "', '\nversion = "0.0.0-planted-')
    library = COPY / "src/lib.rs"
    library.write_text(f"#![allow(unused_parens)]\n{library.read_text()}{SWITCH}")
    environment = "let mut templates = Environment::new();"
    replace("src/kernel/render.rs", environment, environment + 'templates.add_global("fault", crate::FAULT.as_str());')
    for name, fault in faults.items():
        file, old, new = fault["file"], fault["old"], fault["new"]
        if file.endswith(".rs"):
            replace(file, old, f'(if *crate::FAULT == "{name}" {{ {new} }} else {{ {old} }})')
        else:
            replace(file, old, f'{{% if fault == "{name}" %}}{new} {{% else %}}{old} {{% endif %}}')


def build() -> list[str]:
    """The test programs. They share their dependencies with the tree's own, and are not worth optimising."""
    command = ["cargo", "test", "--no-run", "--lib", "--test=suite", "--message-format=json-render-diagnostics"]
    options = [f"--target-dir={TARGET}", "--config=profile.dev.package.longstride.opt-level=0"]
    output = subprocess.run([*command, *options], cwd=COPY, stdout=subprocess.PIPE, check=True).stdout
    return [program for line in output.splitlines() if (program := json.loads(line).get("executable"))]


def outcome(programs: list[str], test: str, fault: str) -> str:
    environment = os.environ | {"FAULT": fault, "PROPTEST_MAX_SHRINK_ITERS": "0", "INSTA_UPDATE": "no"}
    # Without optimisation, the strategies of the property tests need a large stack.
    environment["RUST_MIN_STACK"] = str(64 << 20)
    environment.pop("PROPTEST_RNG_SEED", None)
    commands = ([program, "--exact", test] for program in programs)
    return "".join(subprocess.run(it, cwd=COPY, env=environment, capture_output=True, text=True).stdout for it in commands)


def main() -> None:
    faults = tomllib.loads((ROOT / "tests/planted_faults.toml").read_text())
    plant(faults)
    programs = build()
    for test in {fault["test"] for fault in faults.values()}:
        if f"test {test} ... ok" not in (report := outcome(programs, test, "")):
            sys.exit(f"{report}\n{test} must pass without a fault")
    missed = 0
    for name, fault in faults.items():
        report = outcome(programs, fault["test"], name)
        # A shader that does not compile shows nothing about the test.
        caught = f"test {fault['test']} ... FAILED" in report and "Driver(" not in report and "driver failed" not in report
        missed += not caught
        print(f"caught: {name}" if caught else f"{report}\nMISSED: {name}", flush=True)
    sys.exit(f"{missed} faults were missed" if missed else 0)


if __name__ == "__main__":
    main()
