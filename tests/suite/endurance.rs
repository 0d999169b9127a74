//! Memory over a long run.

use longstride::{DType, Device, Error, Tensor, Window};
use sysinfo::{ProcessesToUpdate, System};

use crate::support::{open, ramp};

const MIB: u64 = 1 << 20;

fn resident_bytes() -> u64 {
    let (mut system, process) = (System::new(), sysinfo::get_current_pid().unwrap());
    system.refresh_processes(ProcessesToUpdate::Some(&[process]), false);
    system.process(process).unwrap().memory()
}

/// What wgpu's allocator has handed out, where it tells; else our own account.
fn device_bytes(device: &Device) -> u64 {
    let report = device.as_wgpu().and_then(|(device, _)| device.generate_allocator_report());
    report.map_or(device.memory().in_use + device.memory().cached, |report| report.total_allocated_bytes)
}

#[test]
#[ignore = "measures the memory of the whole process, so it must run alone"]
fn memory_is_flat_over_100_000_calls_on_changing_shapes() {
    const CALLS_PER_ROUND: u64 = 5;
    let device = open(Default::default());
    let (all, totals) = (ramp(&device, &[64, 2048]), Tensor::zeros(&device, DType::U32, &[2000]).unwrap());
    let round = |at: u64| -> longstride::Result<()> {
        // No view comes twice.
        let (rows, columns) = (2 + at % 61, 3 + at % 47);
        let x = all.slice(0, ..rows, 1)?.slice(1, at / 10..at / 10 + columns, 1)?;
        let sums = x.max_pool(&Window::new([2]))?.sum(0)?;
        // The last index is bad now and then, and nobody asks.
        let index = ramp(&device, &[columns + u64::from(at.is_multiple_of(100))]);
        let picked = x.index_select(1, &index)?;
        totals.slice(0, at % 1900.., 1)?.index_add(0, &index, &index, 1)?;
        match at % 50 {
            0 => assert_eq!(matches!(picked.to_bytes(), Err(Error::IndexOutOfRange { .. })), at.is_multiple_of(100)),
            1 => assert_eq!(sums.to_vec::<i64>()?[0] as u64, rows * (at / 10 + 1) + 1024 * rows * (rows - 1)),
            _ => drop(picked.index_select(0, &index)?),
        }
        Ok(())
    };
    let fifth = 100_000 / CALLS_PER_ROUND / 5;
    let after_each_fifth = Vec::from_iter((0..5).map(|part| {
        (part * fifth..(part + 1) * fifth).for_each(|at| round(at).unwrap());
        _ = device.wait();
        [resident_bytes(), device_bytes(&device)]
    }));
    println!("bytes on the host and on the device: {after_each_fifth:?}");
    let [[host_before, device_before], [host, device]] = [after_each_fifth[1], after_each_fifth[4]];
    assert!(host < host_before + 8 * MIB && device < device_before + MIB, "{after_each_fifth:?}");
}
