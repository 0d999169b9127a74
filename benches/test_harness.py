"""Tests of the floor, the suites and the command, with a mock in the runner's place."""

import json
import random
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import report
from cases import ITEM_BYTES, Json, case, fixed_workloads, pooled_shape, sliced, tensor
from floor import dense_bytes, is_random_access, least_bytes, read_bytes
from fresh import OPERATIONS, fresh_workloads
from run import HERE, variant_list

MOCK_RUNNER = """
import json, sys, time
if "absent" in sys.argv:
    sys.exit("no such device")
for batch, case in ((batch, case) for batch in map(json.loads, sys.stdin) for case in batch):
    result = {"id": case["id"], "device": "mock " + " ".join(sys.argv[1:]), "seconds": 1e-3}
    if any(other["id"] == "small/label-gather" for other in batch):
        sys.exit(101)
    if case["id"] == "small/sum":
        time.sleep(60)
    if case["id"] == "small/stem":
        result = {"id": case["id"], "error": "refused"}
    if "variants" in case:
        result["variants"] = [1e-3 / variant["a"] if variant["a"] else "a is 0" for variant in case["variants"]]
    print(json.dumps(result), flush=True)
"""


def lookup(width: int, **pattern: float) -> Json:
    return case("", "index_select", {"dim": 0}, input=tensor("f32", [10**5, width]), index=tensor("i64", [10**5], (), **pattern))


class Floor(unittest.TestCase):
    def test_views_count_whole_sectors_once(self) -> None:
        self.assertEqual(read_bytes(tensor("f16", [5, 7], [1, 0])), 70)
        self.assertEqual(read_bytes(tensor("f32", [100, 7]) | {"strides": [0, -1]}), 28)
        self.assertEqual(read_bytes(sliced(tensor("f32", [200]), 0, 0, 100, 2)), 796)
        self.assertEqual(read_bytes(sliced(tensor("f32", [6400]), 0, 0, 100, 64)), 100 * 32)
        self.assertEqual(read_bytes(sliced(tensor("f32", [100, 100]), 1, 0, 9)), 100 * 64)

    def test_outputs_have_their_own_types(self) -> None:
        for op, dtype, written in (("sum", "u8", 8), ("any", "f32", 1), ("max", "f16", 10), ("var_mean", "c64", 12)):
            x = tensor(dtype, [3, 5])
            self.assertEqual(least_bytes(case("", op, {"dims": [-1]}, input=x)), dense_bytes(x) + 3 * written)

    def test_a_row_that_is_named_again_counts_once(self) -> None:
        def rows(**pattern: float) -> float:
            return (least_bytes(lookup(64, **pattern)) - 10**5 * (8 + 256)) / 256

        self.assertEqual(rows(modulo=1), 1)
        self.assertEqual(rows(modulo=10**5, ramp=10**5), 10**5)
        self.assertAlmostEqual(rows(modulo=10**5), 63212, delta=1)
        rng = random.Random(0)
        self.assertAlmostEqual(rows(modulo=10**5, skew=8), len({int(rng.random() ** 8 * 1e5) for _ in range(10**5)}), delta=500)

    def test_random_access_is_unordered_and_below_a_sector(self) -> None:
        lookups = lookup(7, modulo=10**5), lookup(8, modulo=10**5), lookup(7, modulo=10**5, ramp=10**5)
        self.assertEqual(list(map(is_random_access, lookups)), [True, False, False])

    def test_ceil_mode_adds_no_window_that_starts_in_padding(self) -> None:
        for padding in (0, 1):
            window = {"kernel": [2], "stride": [2], "dilation": [1], "padding": [[padding] * 2], "ceil_mode": True}
            self.assertEqual(pooled_shape([5], window), [3])


class Suites(unittest.TestCase):
    def test_ids_are_unique_and_views_fit_their_storage(self) -> None:
        cases = fixed_workloads() + fresh_workloads(1, 500, 4e3, 16e9)
        self.assertEqual(len({each["id"] for each in cases}), len(cases))
        for each in cases:
            self.assertGreater(least_bytes(each), 0, each["id"])
            for view in each["inputs"].values():
                reach = [(size - 1) * stride for size, stride in zip(view["shape"], view["strides"], strict=True)]
                self.assertGreater(min(view["shape"]), 0, each["id"])
                self.assertGreaterEqual(view["offset"] + sum(min(step, 0) for step in reach), 0, each["id"])
                self.assertLess(view["offset"] + sum(max(step, 0) for step in reach), view["pattern"]["len"], each["id"])

    def test_a_seed_gives_the_same_workloads_of_every_operation_and_type(self) -> None:
        cases = fresh_workloads(2, 1000, 64e6, 2e9)
        self.assertEqual(cases[:50], fresh_workloads(2, 50, 64e6, 2e9))
        self.assertNotEqual(cases[:50], fresh_workloads(3, 50, 64e6, 2e9))
        self.assertEqual({each["op"] for each in cases[:100]}, set(OPERATIONS))
        self.assertEqual({each["inputs"]["input"]["dtype"] for each in cases}, set(ITEM_BYTES))
        self.assertTrue(all(64e6 <= least_bytes(each) <= 2e9 for each in cases))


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
        for text in ("small: 3 of 6 timed", "(status 101) [small/label-gather (random)]", "[small/sum]", "refused [small/stem]"):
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
