"""Tests of the floor, the suites and the command, with a mock in the runner's place."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import report
from cases import case, pooled_shape, tensor
from floor import dense_bytes, least_bytes, read_bytes
from run import HERE, variant_list
from suites import MB, SUITES, by_index, window

MOCK_RUNNER = """
import json, sys, time
if "absent" in sys.argv:
    sys.exit("no such device")
for case in map(json.loads, sys.stdin):
    result = {"id": case["id"], "device": "mock " + " ".join(sys.argv[1:]), "seconds": 1e-3}
    if case["id"] == "small/label-gather":
        sys.exit(101)
    if case["id"] == "small/sum":
        time.sleep(60)
    if case["id"] == "small/stem":
        result = {"id": case["id"], "error": "refused"}
    if "variants" in case:
        result["variants"] = [1e-3 / variant["a"] if variant["a"] else "a is 0" for variant in case["variants"]]
    print(json.dumps(result), flush=True)
"""


class Floor(unittest.TestCase):
    def test_views_count_whole_sectors_once(self) -> None:
        self.assertEqual(read_bytes(tensor("f16", [5, 7], [1, 0], offset=1)), 70)
        self.assertEqual(read_bytes(tensor("f32", [100, 7]) | {"strides": [0, -1]}), 28)
        self.assertEqual(read_bytes(tensor("f32", [100], step=2)), 796)
        self.assertEqual(read_bytes(tensor("f32", [100], step=64)), 100 * 32)
        self.assertEqual(read_bytes(tensor("f32", [100, 9], pad=91)), 100 * 64)

    def test_outputs_have_their_own_types(self) -> None:
        for op, dtype, written in (("sum", "u8", 8), ("any", "f32", 1), ("max", "f16", 10), ("var_mean", "c64", 12)):
            x = tensor(dtype, [3, 5])
            self.assertEqual(least_bytes(case("", op, {"dims": [-1]}, input=x)), dense_bytes(x) + 3 * written)

    def test_equal_indices_touch_one_row(self) -> None:
        lookup = by_index("index_select", "f32", [1000, 64], 0, 500, hot=1)
        self.assertEqual(least_bytes(lookup), 500 * 8 + 256 + 500 * 256)

    def test_ceil_mode_adds_no_window_that_starts_in_padding(self) -> None:
        self.assertEqual(pooled_shape([5], window(1, 2, 2)[2] | {"ceil_mode": True}), [3])
        self.assertEqual(pooled_shape([5], window(1, 2, 2, 1)[2] | {"ceil_mode": True}), [3])


class Suites(unittest.TestCase):
    def test_ids_are_unique_and_views_fit_their_storage(self) -> None:
        cases = [each for suite in SUITES.values() for each in suite()]
        self.assertEqual(len({each["id"] for each in cases}), len(cases))
        for each in cases:
            self.assertGreater(least_bytes(each), 0, each["id"])
            for view in each["inputs"].values():
                last = sum((size - 1) * stride for size, stride in zip(view["shape"], view["strides"], strict=True))
                self.assertGreater(min(view["shape"]), 0, each["id"])
                self.assertLess(view["offset"] + last, view["pattern"]["len"], each["id"])

    def test_pool_inputs_outgrow_the_cache(self) -> None:
        for each in SUITES["pool-sweep"]():
            self.assertTrue(100 * MB <= dense_bytes(each["inputs"]["input"]) <= 400 * MB, each["id"])


class Report(unittest.TestCase):
    rows = (
        report.Row("pool/ahead", 1e-3, {"seconds": 1e-3}, {"seconds": {"eager": 16e-3, "xla": 8e-3}}),
        report.Row("pool/behind", 1e-3, {"seconds": 4e-3}, {"seconds": {"eager": 4e-3, "xla": 2e-3}}),
    )

    def test_worst_gap_comes_first_and_means_are_geometric(self) -> None:
        _, behind, ahead, pool, _ = (line.split()[:6] for line in report.comparison(list(self.rows), 9))
        self.assertEqual(behind, ["0.50", "1.00", "4.00", "4000", "pool/behind"])
        self.assertEqual(ahead[-1], "pool/ahead")
        self.assertEqual(pool, ["2.00", "4.00", "2.00", "2000", "==", "pool:"])

    def test_a_goal_needs_the_ratio_and_every_workload(self) -> None:
        failed = report.Row("pool/failed", 1e-3, {"error": "no"}, {})
        self.assertFalse(list(report.shortfalls([*self.rows], {"pool": 1.9})))
        self.assertTrue(list(report.shortfalls([*self.rows], {"pool": 2.1})))
        self.assertTrue(list(report.shortfalls([*self.rows], {"absent": 1})))
        self.assertTrue(list(report.shortfalls([*self.rows, failed], {"pool": 1.9})))


class Command(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.runner = self.folder / "runner"
        self.runner.write_text(f"#!{sys.executable}{MOCK_RUNNER}")
        self.runner.chmod(0o755)

    def bench(self, *options: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, str(HERE / "run.py"), "--runner", str(self.runner), "--peers=none", "--bandwidth=1"]
        return subprocess.run([*command, *options], capture_output=True, text=True, check=False)

    def test_the_rest_go_on_after_a_crash_a_hang_or_an_error(self) -> None:
        run = self.bench("--only=small/", "--timeout=3", f"--out={self.folder}")
        self.assertEqual(run.returncode, 1)
        for text in ("small: 3 of 6 timed", "(status 101) [small/label-gather]", "[small/sum]", "refused [small/stem]"):
            self.assertIn(text, run.stdout)
        saved = map(json.loads, (self.folder / "ours.jsonl").read_text().splitlines())
        self.assertEqual(["seconds" in result for result in saved], [False, False, True, False, True, True])

    def test_a_runner_that_cannot_start_ends_the_run(self) -> None:
        run = self.bench("--backend=absent")
        self.assertEqual((run.returncode, run.stdout), (1, ""))
        self.assertIn("no such device", run.stderr)

    def test_variants_and_flags_reach_the_runner(self) -> None:
        run = self.bench("--only=sum-all-f32", "--variants=a=2,0", "--wide")
        self.assertEqual(run.returncode, 0)
        for text in ("0.47  0.93 0.47  reduce/sum-all-f32", "a is 0 [reduce/sum-all-f32 v2]", "--warm-up 0.3 --wide"):
            self.assertIn(text, run.stdout)

    def test_a_grid_is_every_combination(self) -> None:
        self.assertEqual(variant_list("a=1,2 b=3"), variant_list('[{"a": 1, "b": 3}, {"a": 2, "b": 3}]'))
