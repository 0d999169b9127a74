//! The job of a scan.

use super::common::{operands, operator};
use super::reduce;
use crate::kernel::{Kind, Ties};
use crate::op::Scan;
use crate::plan::device::Target;
use crate::plan::ir::{Axis, Job, Pattern, Scanning};
use crate::plan::request::Request;

pub fn job(&Scan { reduction, dim, exclusive, reverse }: &Scan, request: &Request, target: &Target) -> Job {
    let input = &request.inputs[0].view;
    let mut kind = reduce::kind(reduction, input.dtype, request.outputs[0].view.dtype);
    if let Kind::ArgExtreme { ties, .. } = &mut kind {
        *ties = if reverse { Ties::First } else { Ties::Last };
    }
    let axes = input.layout.shape.iter().map(|&len| Axis::kept(0..len)).collect();
    let operator = operator(kind, input.layout.shape[dim], request, target);
    let (job, axis) = Job::new(operator, axes, operands(request)).simplified_around(dim);
    Job { pattern: Pattern::Scan(Scanning { axis, exclusive, reverse }), ..job }
}
