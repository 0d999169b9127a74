"""Tests of the floor, the suites and the command, with a mock in the runner's place."""

import base64
import random
import re
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import check
import report
from cases import ITEM_BYTES, Json, case, output_shape, pooled_shape, reach, read_lines, sliced, stored_bytes, tensor
from floor import dense_bytes, is_random_access, least_bytes, read_bytes
from fresh import LONG_TABLE, NORMALIZING, OPERATIONS, ORDERING, fresh_workloads
from results import Row, Run, load
from run import HERE, variant_list
from suites import awkward_topk, fixed_workloads, lengths, normalizing_workloads, ordering_workloads, steps
from targets import verdicts

MOCK_RUNNER = """
import json, sys, time
if "absent" in sys.argv:
    sys.exit("no such device")
for batch, case in ((batch, case) for batch in map(json.loads, sys.stdin) for case in batch):
    result = {"id": case["id"], "device": "mock " + " ".join(sys.argv[1:]), "seconds": 1e-3}
    wrong = "cpu" in sys.argv and case["id"] == "small/embedding"
    result["outputs"] = {"output": {"dtype": "u8", "data": "AQ==" if wrong else "AA=="}}
    if any(other["id"] == "small/label-gather" for other in batch):
        sys.exit(101)
    if case["id"] == "small/sum" and "cpu" not in sys.argv:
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

    def test_scans_sorts_and_segments_write_their_own_shapes(self) -> None:
        x, args = tensor("u8", [3, 5]), {"dim": -1, "k": 2}
        for op, written in (("cumsum", 15 * 8), ("cummax", 15 * 9), ("sort", 15 * 9), ("argsort", 15 * 8), ("topk", 6 * 9)):
            self.assertEqual(least_bytes(case("", op, args, input=x)), 15 + written, op)
        segments = case("", "segment_reduce", {"dim": 1}, input=x, offsets=tensor("i32", [3]))
        self.assertEqual(least_bytes(segments), 15 + 12 + 6)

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
        cases = [*fixed_workloads(), *steps(), *fresh_workloads(1, 500, 4e3, 16e9)]
        cases += [*normalizing_workloads(), *lengths(), *fresh_workloads(1, 100, 4e3, 16e9, NORMALIZING)]
        cases += [*ordering_workloads(), *awkward_topk(), *fresh_workloads(1, 200, 4e3, 16e9, ORDERING)]
        self.assertEqual(len({each["id"] for each in cases}), len(cases))
        for each in cases:
            self.assertGreater(least_bytes(each), 0, each["id"])
            for view in each["inputs"].values():
                self.assertGreater(min(view["shape"], default=1), 0, each["id"])
                self.assertTrue(0 <= reach(view)[0] <= reach(view)[1] < view["pattern"]["len"], each["id"])

    def test_a_seed_gives_the_same_workloads_of_every_operation_and_type(self) -> None:
        cases = fresh_workloads(2, 1000, 64e6, 2e9)
        self.assertEqual(cases[:50], fresh_workloads(2, 50, 64e6, 2e9))
        self.assertNotEqual(cases[:50], fresh_workloads(3, 50, 64e6, 2e9))
        self.assertEqual({each["op"] for each in cases[:100]}, set(OPERATIONS))
        self.assertEqual({each["inputs"]["input"]["dtype"] for each in cases}, set(ITEM_BYTES))
        self.assertTrue(all(64e6 <= least_bytes(each) <= 2e9 for each in cases))

    def test_fresh_orders_have_awkward_values_and_long_tables_of_16_bits(self) -> None:
        cases = fresh_workloads(2, 200, 64e6, 2e9, ORDERING)
        self.assertEqual({each["op"] for each in cases}, set(ORDERING) - {LONG_TABLE} | {"index_add", "scatter_add"})
        for wanted in ("topk/.*-equal", "topk/.*-sorted", "topk/.*-crowded", "segments/.*-even", "segments/.*-skewed"):
            self.assertTrue(any(re.search(wanted, each["id"]) for each in cases), wanted)
        tables = [each["inputs"]["input"] for each in cases if "index" in each["inputs"]]
        self.assertTrue(any(ITEM_BYTES[x["dtype"]] == 2 and x["shape"][0] > 10**6 for x in tables))


class Check(unittest.TestCase):
    def test_a_slice_of_a_copy_samples_the_same_elements(self) -> None:
        def counter(workload: Json, position: int) -> int:
            x = workload["inputs"]["input"]
            at: int = x["pattern"]["seed"] + x["offset"]
            for size, stride in reversed(list(zip(output_shape(workload), x["strides"], strict=True))):
                position, coordinate = divmod(position, size)
                at += coordinate * stride
            return at

        pairs = [check.with_sample(each) for each in fresh_workloads(4, 200, 64e6, 2e9) if each["op"] == "contiguous"]
        for whole, part in pairs:
            self.assertEqual([counter(whole, at) for at in whole["sample"]], [counter(part, at) for at in part["sample"]])
        self.assertLess(sum(stored_bytes(part) for _, part in pairs), sum(stored_bytes(whole) for whole, _ in pairs))

    def test_floats_may_differ_by_rounding_alone(self) -> None:
        def output(*values: float) -> Json:
            return {"dtype": "f16", "data": base64.b64encode(struct.pack("<3e", *values))}

        nan, inf = float("nan"), float("inf")
        self.assertTrue(check.agree(output(1025, nan, inf), output(1024, nan, inf)))
        for wrong in (output(1028, nan, inf), output(1024, 0, inf), output(1024, nan, -inf)):
            self.assertFalse(check.agree(wrong, output(1024, nan, inf)))


def row(name: str, milliseconds: dict[str, float], random: bool = False) -> Row:
    return Row(name, 10**9, 1e-3, random, {who: {"seconds": time / 1e3} for who, time in milliseconds.items()})


class Report(unittest.TestCase):
    rows = (row("pool/ahead", {"wgpu": 1, "eager": 16, "xla": 8}), row("pool/behind", {"wgpu": 4, "eager": 4, "xla": 2}))

    def test_worst_gap_comes_first_and_means_are_geometric(self) -> None:
        _, worst, best, behind, pool, _ = map(str.split, report.ranking(Run([*self.rows], ["wgpu"], []), "wgpu", 9))
        self.assertEqual(worst, ["0.50", "1.00", "4.00", "4000", "pool/behind"])
        self.assertEqual((best[-1], behind[4:]), ("pool/ahead", ["behind", "XLA:", "pool/behind"]))
        self.assertEqual(pool[:6], ["2.00", "4.00", "2.00", "2000", "==", "pool:"])

    def test_a_goal_needs_the_ratio_and_every_workload(self) -> None:
        def falls_short(goals: dict[str, float], *more: Row) -> bool:
            return any(report.shortfalls(Run([*self.rows, *more], ["wgpu"], []), goals))

        self.assertFalse(falls_short({"pool": 1.9}))
        self.assertTrue(falls_short({"pool": 2.1}))
        self.assertTrue(falls_short({"absent": 1}))
        self.assertTrue(falls_short({"pool": 1.9}, row("pool/failed", {})))

    def test_targets_compare_like_with_like(self) -> None:
        rows = [
            row("pool/indices", {"wgpu": 2, "burn": 3, "burn-cuda": 1, "wgpu-wide": 2.2, "wgpu-portable": 3}),
            row("i32/pool/indices", {"wgpu": 1}),
            row("fresh-index/a", {"wgpu": 9, "eager": 9, "cudnn": 1}, random=True),
            row("fresh-index/b", {"wgpu": 3}),
            *(row(f"steps/sum-{side}", {"wgpu": time}) for side, time in (("below", 1), ("between", 1), ("above", 1.5))),
        ]
        found = {each.target: (each.measured, each.met) for each in verdicts(Run(rows, ["wgpu"], []), "wgpu")}
        expected = {
            "Fixed, over the floor: mean at most 1.2": ("2.00 over 1", False),
            "Fixed, speed-up over burn: each at least 0.9": ("0 of 1 miss; worst 1.00, pool/indices", True),
            "Fresh but not random access, over the floor: each at most 4": ("0 of 1 miss; worst 3.00, fresh-index/b", True),
            "Fresh, speed-up over PyTorch and XLA: each at least 0.8": ("0 of 1 miss; worst 1.00, fresh-index/a", True),
            "Time per element past 2^31 and 2^32, over that before: each at most 1.1": (
                "1 of 2 miss; worst 1.50, steps/sum-above",
                False,
            ),
            "Wide over narrow: mean at most 1.15": ("1.10 over 1", True),
            "Portable over default: mean at most 1.3": ("1.50 over 1", False),
        }
        self.assertEqual({target: found[target] for target in expected}, expected)

    def test_each_family_of_orders_has_its_own_target(self) -> None:
        rows = [
            row("order/topk-a", {"wgpu": 2, "eager": 5}),
            row("order/logcumsumexp", {"wgpu": 1.5}),
            row("scatter/a", {"wgpu": 4, "eager": 5, "xla": 1}),
            row("small/topk-token", {"wgpu": 1, "eager": 3}),
            row("fresh-sort/a", {"wgpu": 9}),
            *(row(f"awkward/topk-a-{kind}", {"wgpu": time}) for kind, time in (("usual", 2), ("equal", 7))),
        ]
        found = {each.target: each.met for each in verdicts(Run(rows, ["wgpu"], []), "wgpu")}
        expected = {
            "Top-k, over the floor: mean at most 2": True,
            "Top-k, speed-up over the best peer: each at least 3": False,
            "Top-k of awkward values, over that of usual ones: each at most 3": False,
            "Scans, over the floor: mean at most 1.25": False,
            "Sums of single elements by index, speed-up over PyTorch: mean at least 1": True,
            "Sums of single elements by index, speed-up over PyTorch: each at least 0.5": True,
            "Calls for one token, speed-up over the best peer: mean at least 2": True,
        }
        self.assertEqual(found, expected)


class Command(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.runner = self.folder / "runner"
        self.runner.write_text(f"#!{sys.executable}{MOCK_RUNNER}")
        self.runner.chmod(0o755)

    def bench(self, *options: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, str(HERE / "run.py"), "--runner", str(self.runner), "--peers=none", "--bandwidth=1"]
        return subprocess.run([*command, *options], capture_output=True, text=True, check=False)

    def test_the_rest_go_on_after_a_crash_a_hang_an_error_or_a_wrong_result(self) -> None:
        run = self.bench("--only=small/", "--timeout=3", f"--out={self.folder}")
        self.assertEqual(run.returncode, 1)
        faults = "(status 101) [small/label-gather]", "[small/sum]", "refused [small/stem]", "WRONG output [small/embedding]"
        for text in ("small: 2 of 6 timed", *faults):
            self.assertIn(text, run.stdout)
        saved = read_lines(self.folder / "wgpu.jsonl")
        self.assertEqual(["seconds" in result for result in saved], [False, False, True, False, True, False])
        self.assertEqual("\n".join(report.report(load([self.folder]), 25)), run.stdout.strip())

    def test_a_runner_that_cannot_start_ends_the_run(self) -> None:
        run = self.bench("--backend=absent")
        self.assertEqual((run.returncode, run.stdout), (1, ""))
        self.assertIn("no such device", run.stderr)

    def test_variants_and_flags_reach_the_runner(self) -> None:
        run = self.bench("--only=sum-all-f32", "--variants=a=2,0", "--wide")
        self.assertEqual(run.returncode, 0)
        for text in (
            "0.93 0.47 1000  reduce/sum-all-f32",
            "--- wgpu-wide",
            "a is 0 [reduce/sum-all-f32 v2 and 1 more]",
            "--warm-up 0.3 --wide",
        ):
            self.assertIn(text, run.stdout)

    def test_a_grid_is_every_combination(self) -> None:
        self.assertEqual(variant_list("a=1,2 b=3"), variant_list('[{"a": 1, "b": 3}, {"a": 2, "b": 3}]'))
