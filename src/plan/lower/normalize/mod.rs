//! Each normalisation as a fold and a map, which are written as expressions.

mod lines;
mod loss;
mod softmax;
mod standardize;

use self::lines::Lines;
use crate::op::{Method, Normalization, Real};
use crate::plan::device::Target;
use crate::plan::ir::Job;
use crate::plan::request::Request;

pub fn jobs(task: &Normalization, request: &Request, target: &Target) -> Vec<Job> {
    let lines = &Lines { task, request, target };
    match (&task.method, task.backward) {
        (&Method::Softmax { log, scale }, false) => vec![softmax::forward(lines, log, scale.map(Real::get))],
        (&Method::Softmax { log, scale }, true) => vec![softmax::backward(lines, log, scale.map(Real::get))],
        (&Method::Standardize { centred, eps }, false) => vec![standardize::forward(lines, centred, eps.get())],
        (&Method::Standardize { centred, eps }, true) => standardize::backward(lines, centred, eps.get()),
        (Method::CrossEntropy { reduction, smoothing, labels }, _) => {
            loss::jobs(lines, *reduction, smoothing.get(), labels)
        }
        (Method::Extreme, _) => vec![softmax::extreme_backward(lines)],
    }
}
