//! Checks a plan against its device, and follows the accessors' 32-bit arithmetic to the bytes that it reaches.

use std::collections::HashSet;

use wgpu::naga;

use crate::kernel::{Accessor, Holds, Kernel, param_at};
use crate::op::{IndexForm, Sort, Task};
use crate::plan::ir::{Job, Operand, Side, Storage};
use crate::plan::{Binding, Dispatch, Plan, Request, Slot, Target};

pub fn check(plan: &Plan, request: &Request, target: &Target) {
    let scratch = plan.scratch.iter().sum::<u64>();
    assert!(scratch < most_scratch(request), "scratch of {:?}", plan.scratch);
    let buffer_bytes = request.inputs.iter().chain(&request.outputs).find_map(|placed| placed.chunks.first());
    let slot_bytes = |slot| match slot {
        Slot::Buffer(_) => buffer_bytes.unwrap().buffer_bytes,
        Slot::Scratch(slot) => plan.scratch[slot as usize],
        Slot::Status => 256,
    };
    let mut shaders = HashSet::new();
    for dispatch in &plan.dispatches {
        check_bindings(&dispatch.bindings, target, slot_bytes);
        assert!(dispatch.workgroups.iter().all(|count| (1..=target.workgroups_per_dimension).contains(count)));
        assert!(dispatch.workgroups.map(u64::from).iter().product::<u64>() < 1 << 31, "workgroup numbers are divided");
        assert!(4 * dispatch.params.len() <= 16 << 10, "the parameters are one uniform binding");
        check_positions(&dispatch.tile);
        let mut bindings = dispatch.bindings.iter();
        for accessor in &dispatch.kernel.operands {
            let own = Vec::from_iter(bindings.by_ref().take(accessor.chunks as usize));
            assert!(own.iter().all(|binding| binding.writable == accessor.writable));
            let operand = dispatch.tile.operands.iter().find(|operand| operand.role == accessor.role);
            if let Some(operand) = operand.filter(|_| accessor.through.is_none()) {
                check_addresses(dispatch, accessor, operand, &own);
            }
        }
        if shaders.insert((&dispatch.kernel.traversal, &dispatch.kernel.operator)) {
            check_workgroup(&dispatch.kernel, target);
        }
    }
}

/// As the manual has it.
fn most_scratch(request: &Request) -> u64 {
    if request.sums_single_elements() {
        let [indices, table] = [&request.inputs[0], &request.outputs[0]].map(|placed| placed.view.layout.len());
        return (2 << 30).min((256 << 20) + 17 * indices + 8 * table);
    }
    let Task::Sort(Sort { dim, .. }) = request.task else { return 256 << 20 };
    let [line, kept] = [&request.inputs[0], &request.outputs[0]].map(|placed| placed.view.layout.shape[dim]);
    (1 << 30) + 80 * line.min(1 << 27) + 80 * kept
}

fn check_bindings(bindings: &[Binding], target: &Target, slot_bytes: impl Fn(Slot) -> u64) {
    assert!(bindings.len() <= target.storage_bindings as usize, "{bindings:?}");
    for (at, binding @ Binding { slot, bytes, writable }) in bindings.iter().enumerate() {
        assert!(bytes.start % target.binding_alignment == 0 && bytes.end % 4 == 0, "{binding} is not aligned");
        assert!(bytes.start < bytes.end && bytes.end <= slot_bytes(*slot), "{binding} is not in its buffer");
        assert!(bytes.end - bytes.start <= target.binding_bytes.min(i32::MAX as u64), "{binding} is too large");
        for other in bindings[..at].iter().filter(|other| other.slot == *slot) {
            let apart = other.bytes.end <= bytes.start || bytes.end <= other.bytes.start;
            let may_overlap = !writable || (target.twin_bindings && other == binding);
            assert!(other.writable == *writable && (apart || may_overlap), "{binding} conflicts with {other}");
        }
    }
}

fn check_workgroup(kernel: &Kernel, target: &Target) {
    let module = naga::front::wgsl::parse_str(&kernel.source().unwrap()).unwrap();
    let shared = module.global_variables.iter().filter(|(_, it)| it.space == naga::AddressSpace::WorkGroup);
    let bytes: u32 = shared.map(|(_, it)| module.types[it.ty].inner.size(module.to_ctx()).next_multiple_of(16)).sum();
    assert!(bytes <= target.workgroup_bytes, "{} shares {bytes} bytes", kernel.label());
    assert!(module.entry_points[0].workgroup_size.iter().product::<u32>() <= target.largest_workgroup);
}

/// Results are numbered by dividing, and positions in one word leave its last value to the identity.
fn check_positions(tile: &Job) {
    assert!(tile.results() <= 1 << 31, "{} results", tile.results());
    if tile.operator.describe().reports_positions && tile.position_form == IndexForm::Plane {
        let reaches = tile.axes.iter().map(|axis| axis.range(Side::Taps).end.saturating_sub(1) * axis.position_stride);
        assert!(tile.operator.long || tile.position + reaches.sum::<u64>() < u32::MAX.into(), "positions wrap");
    }
}

/// The elements at both ends of a tile, and on both sides of each seam, must be found where they are stored.
fn check_addresses(dispatch: &Dispatch, accessor: &Accessor, operand: &Operand, bindings: &[&Binding]) {
    if operand.steps(&dispatch.tile.axes).any(|(len, _)| len == 0) {
        return;
    }
    let param = |name: &str| param_at(&dispatch.kernel.params, &dispatch.params, &format!("{}.{name}", accessor.role));
    let (ends, size) = (operand.footprint(&dispatch.tile.axes), operand.size());
    let (anchor, anchor_at) = match accessor.clamped {
        true => (ends.start as i64, param("lowest")),
        false => (operand.origin(&dispatch.tile.axes), param("origin")),
    };
    let seams = (1..bindings.len()).map(|chunk| param(&format!("chunks.{chunk}.first")));
    for element in seams.flat_map(|seam| [seam - 1, seam]).chain([ends.start, ends.end - 1]) {
        let at = u32::try_from(anchor_at as i64 + element as i64 - anchor).expect("an offset wraps");
        let (chunk, index) = match accessor.wide {
            false => (0, at),
            true => {
                let offset = param("base").wrapping_add(at.into());
                let chunk =
                    (1..bindings.len()).filter(|chunk| offset >= param(&format!("chunks.{chunk}.first"))).count();
                (chunk, (offset as u32).wrapping_add(param(&format!("chunks.{chunk}.shift")) as u32))
            }
        };
        let (binding, byte) = (bindings[chunk], u64::from(index) * size);
        let stored = match &operand.storage {
            Storage::Scratch(slot) => (Slot::Scratch(*slot), element * size),
            Storage::Chunks(chunks) => {
                let chunk = chunks[chunks.partition_point(|chunk| chunk.first <= element) - 1];
                (Slot::Buffer(chunk.buffer), chunk.byte_offset + (element - chunk.first) * size)
            }
        };
        assert_eq!((binding.slot, binding.bytes.start + byte), stored, "{accessor}, element {element}");
        let unit =
            accessor.packing.map_or(if let Holds::Elements(_) = accessor.holds { 4 } else { size }, |it| it.unit);
        assert!(binding.bytes.start + (byte + size).next_multiple_of(unit) <= binding.bytes.end, "{accessor} overruns");
    }
}
