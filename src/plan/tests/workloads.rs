//! The plans of the benchmark workloads on an H100. They show, with no GPU, whether a change to the planner is neutral.

#[path = "../../../examples/replay/operations.rs"]
#[expect(dead_code, reason = "no results are reported here")]
mod operations;

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use rayon::prelude::*;
use serde::Deserialize;

use super::pretend_request;
use crate::kernel::Kernel;
use crate::kernel::tests::families::{EVERY_FEATURE, accelerated};
use crate::layout::{Layout, View};
use crate::plan::{Plan, Target, plan};
use crate::{MAX_ELEMENTS, TensorSpec};

#[derive(Deserialize)]
struct Workload {
    id: String,
    op: String,
    args: operations::Object,
    inputs: HashMap<String, Input>,
}

#[derive(Deserialize)]
struct Input {
    dtype: String,
    shape: Vec<u64>,
    strides: Vec<i64>,
    offset: u64,
}

impl Input {
    fn view(&self) -> View {
        let layout = Layout::strided(&self.shape, &self.strides, self.offset, MAX_ELEMENTS).unwrap();
        View { dtype: operations::dtype(&self.dtype).unwrap(), layout }
    }
}

impl Workload {
    fn plan(&self, target: &Target) -> Plan {
        let mut views = HashMap::<&str, View>::new();
        for (name, input) in &self.inputs {
            views.extend(operations::input_names(&self.op, name).into_iter().map(|name| (name, input.view())));
        }
        let forward = operations::forward_of(&self.op, &self.args);
        let (name, args) = forward.clone().unwrap_or((&self.op, self.args.clone()));
        let mut operation = operations::parse(name, &args, |name| views.get(name).map(|it| it.dtype)).unwrap();
        if forward.is_some() {
            let lowered = operation.lower(&Vec::from_iter(operation.inputs().iter().map(|name| &views[name])));
            views.extend(lowered.unwrap().outputs.into_iter().skip(1));
            operation = operation.backward(&TensorSpec(views["input"].clone())).unwrap();
        }
        let inputs = Vec::from_iter(operation.inputs().iter().map(|name| views[name].clone()));
        let (mut request, _) = pretend_request(&operation, &inputs);
        request.fresh = !request.task.is_in_place();
        plan(&request, target).unwrap()
    }
}

pub(crate) const FIXED: &str =
    concat!(include_str!("../../../benches/workloads.jsonl"), include_str!("../../../benches/normalize.jsonl"));

/// Under Vulkan.
fn h100() -> Target {
    Target { workgroup_bytes: 48 << 10, binding_alignment: 16, ..accelerated(EVERY_FEATURE) }
}

/// The id and the plan of the workload on each line.
pub(crate) fn plans(workloads: &str, target: &Target) -> Vec<(String, Plan)> {
    let planned = |line: &str| {
        let workload: Workload = serde_json::from_str(line).unwrap();
        (workload.id.clone(), workload.plan(target))
    };
    workloads.par_lines().map(planned).collect()
}

impl Plan {
    /// Each kernel, with the number of its first dispatch.
    pub(crate) fn distinct_kernels(&self) -> impl Iterator<Item = (usize, &Kernel)> {
        let kernels = self.dispatches.iter().map(|dispatch| &*dispatch.kernel).enumerate();
        kernels.filter(|&(number, kernel)| self.dispatches[..number].iter().all(|earlier| *earlier.kernel != *kernel))
    }
}

/// A line for each dispatch.
fn summary(plans: &[(String, Plan)]) -> String {
    let mut text = String::new();
    for (id, plan) in plans {
        text += &format!("{id}\n");
        for dispatch in &plan.dispatches {
            let workgroups: u32 = dispatch.workgroups.iter().product();
            text += &format!("    {}, {workgroups} workgroups\n", dispatch.kernel.label());
        }
    }
    text
}

#[test]
fn fixed_workloads() {
    insta::assert_snapshot!(summary(&plans(FIXED, &h100())));
}

/// Writes the plans of the workloads in the file `$WORKLOADS`, with their parameters and WGSL, to the folder `$DUMP`.
#[test]
#[ignore = "a tool"]
fn dump() {
    let [file, folder] = ["WORKLOADS", "DUMP"].map(|name| std::env::var(name).expect(name));
    let (plans, folder) = (plans(&fs::read_to_string(file).unwrap(), &h100()), Path::new(&folder));
    assert!(!plans.is_empty(), "the file has no workloads");
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("plans.txt"), summary(&plans)).unwrap();
    plans.par_iter().for_each(|(id, plan)| {
        let params = Vec::from_iter(plan.dispatches.iter().map(|dispatch| format!("{:?}\n", dispatch.params)));
        fs::write(folder.join(format!("{}.txt", id.replace('/', "."))), plan.to_string()).unwrap();
        fs::write(folder.join(format!("{}.params", id.replace('/', "."))), params.concat()).unwrap();
        for (number, kernel) in plan.distinct_kernels() {
            let name = format!("{}.{number}.wgsl", id.replace('/', "."));
            fs::write(folder.join(name), kernel.source().unwrap()).unwrap();
        }
    });
}
