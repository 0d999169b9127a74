//! The parts of a storage that failures have reached.

use std::sync::Arc;

use parking_lot::Mutex;

use super::inbox::{Failure, KEPT_ERRORS};
use crate::layout::Layout;

/// A storage follows this many failed parts. Beyond that, neighbours are joined, together with what lies between them.
const MAX_PARTS: usize = 1024;

/// What finished work has left in one storage.
#[derive(Default)]
pub(super) struct Damage {
    /// These elements came from a failure, and every read of them fails.
    pub failed: Parts,
    /// These are sound, but lack a write that failed. A read returns that error, unless the caller knows of it.
    pub skipped: Parts,
    /// A call in a graph writes here, and reports its replays.
    #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
    pub replayed: bool,
}

/// Elements of a storage.
#[derive(Clone)]
pub(super) struct Place {
    pub damage: Arc<Mutex<Damage>>,
    pub layout: Layout,
}

impl Place {
    pub fn meets(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.damage, &other.damage) && meet(&self.layout, &other.layout)
    }
}

/// A result can fail although it has no elements, so all empty layouts count as one element of their own.
fn meet(a: &Layout, b: &Layout) -> bool {
    a.is_empty() && b.is_empty() || a.overlaps(b)
}

/// Oldest first, unless some have been joined.
#[derive(Default)]
pub(super) struct Parts(Vec<Part>);

#[derive(Clone)]
struct Part {
    layout: Layout,
    failure: Arc<Failure>,
}

impl Parts {
    /// The failures that have reached `layout`.
    pub fn within<'a>(&'a self, layout: &'a Layout) -> impl Iterator<Item = &'a Arc<Failure>> {
        self.0.iter().filter(|part| meet(&part.layout, layout)).map(|part| &part.failure)
    }

    fn remove(&mut self, layout: &Layout) {
        let is_hit = |part: &Part| meet(&part.layout, layout);
        if !self.0.iter().any(is_hit) {
            return;
        }
        let rest = |part: Part| match (is_hit(&part), part.layout.is_empty()) {
            (false, _) => vec![part],
            (true, true) => Vec::new(),
            (true, false) => {
                part.layout.without(layout).into_iter().map(|layout| Part { layout, ..part.clone() }).collect()
            }
        };
        self.0 = self.0.drain(..).flat_map(rest).collect();
    }

    fn push(&mut self, layout: &Layout, failure: &Arc<Failure>) {
        self.0.push(Part { layout: layout.as_set(), failure: failure.clone() });
    }

    fn join_neighbours(&mut self) {
        self.0.sort_by_key(|part| (!part.layout.is_empty(), part.layout.offset));
        let empty = self.0.iter().take_while(|part| part.layout.is_empty()).count();
        let join = |pair: &[Part]| {
            let (first, last) = (&pair[0], &pair[pair.len() - 1]);
            let span = first.layout.span().start..first.layout.span().end.max(last.layout.span().end);
            Part { layout: Layout::run(span), failure: first.failure.clone() }
        };
        self.0 = self.0[..empty].chunks(2).chain(self.0[empty..].chunks(2)).map(join).collect();
    }
}

impl Damage {
    /// Ends all that had reached `layout`.
    pub fn overwrite(&mut self, layout: &Layout) {
        self.failed.remove(layout);
        self.skipped.remove(layout);
        self.keep_bounds();
    }

    pub fn fail(&mut self, layout: &Layout, failure: &Arc<Failure>) {
        self.failed.remove(layout);
        self.failed.push(layout, failure);
        self.keep_bounds();
    }

    /// Notes that `layout` lacks a write, or comes from elements that do.
    pub fn skip(&mut self, layout: &Layout, failure: &Arc<Failure>) {
        let set = layout.as_set();
        if !self.skipped.0.iter().any(|part| Arc::ptr_eq(&part.failure, failure) && part.layout == set) {
            self.skipped.push(layout, failure);
        }
        self.keep_bounds();
    }

    fn keep_bounds(&mut self) {
        while self.failed.0.len() > MAX_PARTS {
            self.failed.join_neighbours();
        }
        // The device still tells of those that are left out here.
        self.skipped.0.retain(|part| part.failure.is_news());
        self.skipped.0.truncate(KEPT_ERRORS);
    }
}
