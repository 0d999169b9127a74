//! The gradients of a maximum, minimum or mean by index.

use super::groups::{Entry, Groups};
use super::index::{Addressed, scatter};
use super::walk::{Walk, shift};
use super::{Operand, copy};
use crate::Result;
use crate::layout::Layout;
use crate::op::{Indexing, Update};

// The places of the task's inputs, and then of its outputs, among the offsets of a walk.
const GRAD: usize = 0;
const INDEX: usize = 1;
const SOURCE: usize = 2;
const OUTPUT: usize = 3;
const INPUT: usize = 4;
const GRAD_INPUT: usize = 5;
const GRAD_SOURCE: usize = 6;
const OPERANDS: usize = 7;

/// The operands with an element for each of the destination, and those with one for each index.
const TABLES: [usize; 4] = [GRAD, OUTPUT, INPUT, GRAD_INPUT];
const LISTS: [usize; 3] = [INDEX, SOURCE, GRAD_SOURCE];

type Offsets = [u64; OPERANDS];

pub(super) fn run(indexing: &Indexing, include_self: bool, inputs: &[Operand], outputs: &[Operand]) -> Result<()> {
    let (grad, index, grad_input, grad_source) = (inputs[GRAD], inputs[INDEX], outputs[0], outputs[1]);
    let (addressed, dim) = (Addressed::check(indexing, index, grad_input)?, indexing.dims.start);

    // An input that the task lacks has a stand-in, which is never read.
    let mut layouts: [&Layout; OPERANDS] = Operand::layouts(inputs);
    (layouts[GRAD_INPUT], layouts[GRAD_SOURCE]) = (grad_input.layout(), grad_source.layout());
    let strides = layouts.map(|layout| layout.strides[dim]);
    let moved = |mut at: Offsets, places: &[usize], steps: u64| {
        places.iter().for_each(|&place| at[place] = shift(at[place], steps, strides[place]));
        at
    };

    // These give 1 for a value that shares the gradient of its element, and otherwise 0.
    let counts = |place: usize, at: Offsets| match inputs.get(OUTPUT) {
        Some(output) => f64::from(inputs[place].get(at[place]).real() == output.get(at[OUTPUT]).real()),
        None => 1.0,
    };
    let old_value_counts = |at| if include_self { counts(INPUT, at) } else { 0.0 };

    // Until the sources have their gradients, `grad_input` holds the share that each of those values gets.
    let share_among = |at: Offsets, sources: f64| {
        grad_input.set(at[GRAD_INPUT], grad.get(at[GRAD]).real() / (sources + old_value_counts(at)));
    };
    let lines = walk(layouts, grad_source.layout(), |other| other != dim);
    let groups = Groups {
        lines: &lines,
        lines_per_list: if indexing.list { lines.len() } else { 1 },
        entries: index.layout().shape[dim],
        positions: indexing.len,
        entry: &|&line, number| Some((addressed.position(moved(line, &LISTS, number)[INDEX])?, number)),
        fold: &|&line, group| {
            let at = |&(position, number): &Entry| moved(moved(line, &TABLES, position), &LISTS, number);
            group.iter().map(|entry| counts(SOURCE, at(entry))).sum::<f64>()
        },
        combine: &|a, b| a + b,
        store: &|&line, position, sources| share_among(moved(line, &TABLES, position), sources),
    };
    let workspaces = (!index.layout().is_empty()).then(|| groups.workspaces(grad_input.allocator())).transpose()?;
    let elements = walk(layouts, grad_input.layout(), |_| true);
    elements.par_visit(|at| share_among(at, 0.0));
    workspaces.into_iter().for_each(|workspaces| groups.run(workspaces));

    // Along a list, the tables stay at the start of their line.
    let mut by_source = layouts.map(Layout::clone);
    TABLES.iter().for_each(|&place| by_source[place].strides[dim] = 0);
    walk(by_source.each_ref(), grad_source.layout(), |_| true).par_visit(|at| {
        let gradient = |at: Offsets| grad_input.get(at[GRAD_INPUT]).real() * counts(SOURCE, at);
        let named = addressed.position(at[INDEX]).map(|position| moved(at, &TABLES, position));
        grad_source.set(at[GRAD_SOURCE], named.map_or(0.0, gradient));
    });

    if !include_self {
        copy(grad, grad_input);
        return scatter(indexing, Update::Fill(0), &[index], grad_input);
    }
    elements.par_visit(|at| {
        grad_input.set(at[GRAD_INPUT], grad_input.get(at[GRAD_INPUT]).real() * old_value_counts(at));
    });
    Ok(())
}

/// Walks the `wanted` dimensions of `leader` in all `layouts`, in the leader's memory order.
fn walk(layouts: [&Layout; OPERANDS], leader: &Layout, wanted: impl Fn(usize) -> bool) -> Walk<OPERANDS> {
    let layouts = layouts.map(|layout| Layout { shape: leader.shape.clone(), ..layout.clone() });
    Walk::new(layouts.each_ref(), leader.memory_order().into_iter().filter(|&dim| wanted(dim)))
}
