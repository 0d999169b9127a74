//! Memory over a long run.

use longstride::{Combine, DType, Device, DeviceOptions, Divisor, Error, Indices, Operation, Tensor, Window};
use sysinfo::{ProcessesToUpdate, System};

use crate::support::{open, ramp};

const MIB: u64 = 1 << 20;

fn resident_bytes() -> u64 {
    let (mut system, process) = (System::new().unwrap(), sysinfo::get_current_pid().unwrap());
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

/// Lavapipe 22 may compile a kernel anew for each dispatch, and free none, if a branch depends on its parameters alone.
#[test]
#[ignore = "measures the memory of the whole process, so it must run alone"]
fn memory_is_flat_while_each_kind_of_kernel_repeats() -> longstride::Result<()> {
    let window = Window::new([3, 3]).stride([2, 2]).padding([1, 1]);
    let pools = [Operation::max_pool(&window, Some(Indices::I64)), Operation::avg_pool(&window, Divisor::TapsInInput)];
    for (wide, rows) in [(false, 9), (true, 9), (false, 9000), (true, 9000)] {
        let device = open(DeviceOptions { wide, ..Default::default() });
        let [x, source] = [(); 2].map(|()| Tensor::zeros(&device, DType::F32, &[rows, 17]).unwrap());
        let (index, columns) = (ramp(&device, &[rows]), ramp(&device, &[17]));
        let mut calls = vec![
            (Operation::sum(0), vec![x.broadcast(&[3, rows, 17])?]),
            (Operation::argmax(..), vec![x.clone()]),
            (Operation::cast(DType::F16), vec![x.permute(&[1, 0])?]),
            (Operation::index_select(0), vec![x.clone(), index.clone()]),
            (Operation::index_copy(0), vec![x.clone(), index.clone(), source.clone()]),
            (Operation::index_add(0, 1), vec![x.clone(), index, source.clone()]),
            (Operation::index_reduce(1, Combine::Mean, false), vec![x.clone(), columns, source]),
        ];
        for pool in &pools {
            calls.extend([(pool.clone(), vec![x.clone()]), (pool.backward(&x.spec())?, pool.run(&[&x])?)]);
        }
        for (operation, inputs) in calls {
            let repeat = |times| {
                (0..times).try_for_each(|_| operation.run(&Vec::from_iter(&inputs)).and_then(|_| device.wait()))?;
                Ok::<_, Error>(resident_bytes())
            };
            let (before, after) = (repeat(10)?, repeat(60)?);
            assert!(after < before + 4 * MIB, "{operation:?} on {rows} rows, wide: {wide}: {before} to {after}");
        }
    }
    Ok(())
}
