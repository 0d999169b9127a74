//! FXC's time grows with the square of a kernel's length, so it gets shorter kernels than other compilers.

use std::collections::HashMap;

use naga::compact::KeepUnused;
use naga::{Function, Statement};

use super::families::{accelerated, dense, kernels};
use super::module::{Shader, statements};
use crate::kernel::Features;
use crate::layout::View;
use crate::plan::Target;
use crate::{DType, Divisor, Indices, Operation, Window};

/// The expressions of a shader once every call is inlined.
fn length(shader: &Shader) -> usize {
    let mut lengths = HashMap::new();
    let inlined = |function: &Function, lengths: &HashMap<_, usize>| {
        let callees = statements(&function.body).into_iter().map(|statement| match statement {
            Statement::Call { function, .. } => lengths[function],
            _ => 0,
        });
        function.expressions.len() + callees.sum::<usize>()
    };
    // naga puts each function after those that it calls.
    for (handle, function) in shader.module.functions.iter() {
        lengths.insert(handle, inlined(function, &lengths));
    }
    inlined(&shader.module.entry_points[0].function, &lengths)
}

#[test]
fn fxc_gets_short_kernels_for_pools_of_volumes() {
    let layout = dense(DType::F16, &[8, 32, 112, 112, 64]).layout.permute(&[0, 4, 1, 2, 3]).unwrap();
    let volumes = [View { dtype: DType::F16, layout }];
    let window = Window::new([3; 3]).stride([2; 3]).padding([1; 3]);
    for pool in [Operation::avg_pool(&window, Divisor::TapsInInput), Operation::max_pool(&window, Some(Indices::I64))] {
        let [usual, for_fxc] = [false, true].map(|slow_compiler| {
            let mut target = Target { slow_compiler, ..accelerated(Features::default()) };
            // Where loads cost most, the planner wants its largest microtiles, and the limit must hold for any profile.
            target.tuning.profile.accesses *= 100.0;
            let shaders =
                kernels(&pool, &volumes, &target).into_iter().map(|it| Shader::new(it, &target, KeepUnused::No));
            shaders.map(|shader| length(&shader)).max().unwrap()
        });
        assert!(2 * for_fxc < usual, "{pool:?}: {for_fxc} expressions against {usual}");
    }
}
