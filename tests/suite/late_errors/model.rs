//! Random calls, views, bad indices, reads and waits on a GPU, against a plain model of each element.

use std::collections::BTreeSet;

use longstride::{DType, Device, Error, Operation, Tensor};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::support::{addresses, open, ramp, seeded};

const ARENAS: usize = 3;
const SIDE: u64 = 6;

/// Each bad index has a value of its own, which names its error.
type Errors = BTreeSet<i64>;

#[derive(Clone, Debug)]
struct Pick {
    arena: usize,
    starts: [u64; 2],
    steps: [u64; 2],
    transposed: bool,
    flipped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Copy,
    Gather,
    Add,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Route {
    Plain,
    Prepared,
    Encoded,
    /// Encoded, and never submitted.
    Dropped,
}

#[derive(Clone, Debug)]
enum Action {
    Call {
        kind: Kind,
        route: Route,
        shape: [u64; 2],
        from: Pick,
        to: Pick,
        bad: bool,
    },
    Restore([u64; 2], Pick),
    /// Replaces an arena by a fresh copy of it.
    Renew(usize),
    Read([u64; 2], Pick),
    Flush,
    Wait,
    TakeErrors,
}

fn actions() -> impl Strategy<Value = Action> {
    let pick = || {
        (0..ARENAS, [0..SIDE, 0..SIDE], [1..3u64, 1..3u64], any::<[bool; 2]>()).prop_map(
            |(arena, starts, steps, [transposed, flipped])| Pick { arena, starts, steps, transposed, flipped },
        )
    };
    let kinds = prop::sample::select(&[Kind::Copy, Kind::Gather, Kind::Add][..]);
    let routes =
        prop::sample::select(&[Route::Plain, Route::Plain, Route::Prepared, Route::Encoded, Route::Dropped][..]);
    // Few shapes take few kernels.
    let shapes = || prop::sample::select(&[[1, 2], [2, 3], [3, 3]][..]);
    prop_oneof![
        10 => (kinds, routes, shapes(), pick(), pick(), prop::bool::weighted(0.35))
            .prop_map(|(kind, route, shape, from, to, bad)| Action::Call { kind, route, shape, from, to, bad }),
        3 => (shapes(), pick()).prop_map(|(shape, pick)| Action::Restore(shape, pick)),
        6 => (shapes(), pick()).prop_map(|(shape, pick)| Action::Read(shape, pick)),
        2 => prop_oneof![(0..ARENAS).prop_map(Action::Renew), Just(Action::Flush), Just(Action::Wait), Just(Action::TakeErrors)],
    ]
}

#[derive(Clone, Default)]
struct Element {
    value: u32,
    /// It came from a failure, and a read returns one of these.
    failed: Errors,
    /// The failed writes that it lacks.
    lacks: Errors,
}

struct Model {
    device: Device,
    arenas: Vec<(Tensor, Vec<Element>)>,
    bad_calls: i64,
    /// The errors that must be told, those that may be, and those that have been.
    owed: Errors,
    allowed: Errors,
    told: Errors,
    /// How many reads have failed for good, failed once, and succeeded beside a failure.
    reads: [u32; 3],
}

impl Model {
    fn new(device: &Device) -> Self {
        let elements = || (0..(SIDE * SIDE) as u32).map(|value| Element { value, ..Default::default() }).collect();
        let arenas = (0..ARENAS).map(|_| (ramp(device, &[SIDE, SIDE]), elements())).collect();
        let (bad_calls, owed, allowed, told, reads) = Default::default();
        Self { device: device.clone(), arenas, bad_calls, owed, allowed, told, reads }
    }

    fn view(&self, shape: [u64; 2], pick: &Pick) -> Tensor {
        let mut view = self.arenas[pick.arena].0.permute(if pick.transposed { &[1, 0] } else { &[0, 1] }).unwrap();
        for (dim, len) in shape.into_iter().enumerate() {
            let reach = (len - 1) * pick.steps[dim];
            let start = pick.starts[dim] % (SIDE - reach);
            view = view.slice(dim as isize, start..=start + reach, pick.steps[dim]).unwrap();
        }
        if pick.flipped { view.flip(&[0]).unwrap() } else { view }
    }

    fn elements(&self, arena: usize, view: &Tensor) -> Vec<Element> {
        addresses(view).into_iter().map(|at| self.arenas[arena].1[at as usize].clone()).collect()
    }

    fn update(&mut self, arena: usize, view: &Tensor, mut update: impl FnMut(usize, &mut Element)) {
        addresses(view).into_iter().enumerate().for_each(|(at, it)| update(at, &mut self.arenas[arena].1[it as usize]));
    }

    fn act(&mut self, action: &Action) {
        match *action {
            Action::Call { kind, route, shape, ref from, ref to, bad } => self.call(kind, route, shape, from, to, bad),
            Action::Restore(shape, ref pick) => {
                let view = self.view(shape, pick);
                view.copy_from(&ramp(&self.device, &shape)).unwrap();
                self.update(pick.arena, &view, |at, it| *it = Element { value: at as u32, ..Default::default() });
            }
            Action::Renew(arena) => {
                let (tensor, elements) = &mut self.arenas[arena];
                let (failed, lacks) = origin(elements);
                *tensor = tensor.cast(DType::U32).unwrap();
                elements.iter_mut().for_each(|it| (it.failed, it.lacks) = (failed.clone(), lacks.clone()));
            }
            Action::Read(shape, ref pick) => self.read(pick.arena, &self.view(shape, pick)),
            Action::Flush => self.device.flush().err().into_iter().for_each(|error| self.hear(error)),
            Action::Wait => match self.device.wait() {
                Ok(()) => assert!(self.owed.is_subset(&self.told), "{:?} were lost", &self.owed - &self.told),
                Err(error) => self.hear(error),
            },
            Action::TakeErrors => self.device.take_errors().into_iter().for_each(|error| self.hear(error)),
        }
    }

    fn call(&mut self, kind: Kind, route: Route, shape: [u64; 2], from: &Pick, to: &Pick, bad: bool) {
        let (source, destination, bad) = (self.view(shape, from), self.view(shape, to), bad && kind != Kind::Copy);
        self.bad_calls += i64::from(bad);
        let id = 100 + self.bad_calls;
        let rows = Vec::from_iter((0..shape[0] as i64).map(|row| if bad && row == 0 { id } else { row }));
        let index = Tensor::from_slice(&self.device, &shape[..1], &rows).unwrap();
        let (operation, inputs, outputs) = match kind {
            Kind::Copy => (Operation::cast(DType::U32), vec![&source], vec![&destination]),
            Kind::Gather => (Operation::index_select(0), vec![&source, &index], vec![&destination]),
            Kind::Add => (Operation::index_add(0, 1), vec![&destination, &index, &source], vec![]),
        };
        match self.run(route, &operation, &inputs, &outputs) {
            Err(Error::Overlap { .. }) | Ok(false) => return,
            ran => assert_eq!(ran, Ok(true)),
        }

        let sources = self.elements(from.arena, &source);
        let (mut failed, lacks) = origin(&sources);
        if bad {
            // A call on the results of an error that is still to be told adds no error of its own.
            if failed.is_subset(&self.told) {
                self.owed.insert(id);
            }
            if failed.is_empty() || !failed.is_disjoint(&self.told) {
                self.allowed.insert(id);
            }
            failed.insert(id);
        }
        self.update(to.arena, &destination, |at, element| match kind {
            Kind::Add if bad => element.lacks.extend(&failed),
            Kind::Add => {
                element.value = element.value.wrapping_add(sources[at].value);
                element.failed.extend(&failed);
                element.lacks.extend(&lacks);
            }
            _ => *element = Element { value: sources[at].value, failed: failed.clone(), lacks: lacks.clone() },
        });
    }

    /// Whether the operation runs.
    fn run(&self, route: Route, operation: &Operation, inputs: &[&Tensor], outputs: &[&Tensor]) -> Result<bool, Error> {
        match (route, self.device.as_wgpu()) {
            (Route::Encoded | Route::Dropped, Some((device, queue))) => {
                let mut encoder = device.create_command_encoder(&Default::default());
                operation.prepare(inputs, outputs)?.encode(&mut encoder)?;
                Ok((route == Route::Encoded).then(|| queue.submit([encoder.finish()])).is_some())
            }
            (Route::Plain, _) => operation.run_into(inputs, outputs).map(|()| true),
            _ => operation.prepare(inputs, outputs)?.run().map(|()| true),
        }
    }

    fn read(&mut self, arena: usize, view: &Tensor) {
        let elements = self.elements(arena, view);
        let ((failed, lacks), mut result) = (origin(&elements), view.to_vec::<u32>());
        if !failed.is_empty() {
            let id = id(&result.expect_err("a failure was read as a result"));
            assert!(failed.contains(&id), "{id} is not among {failed:?}");
            self.told.insert(id);
            self.reads[0] += 1;
            return;
        }
        if let Err(error) = result {
            assert!(lacks.contains(&id(&error)), "{error} is not among {lacks:?}");
            self.hear(error);
            self.reads[1] += 1;
            result = view.to_vec();
        }
        assert_eq!(result, Ok(elements.iter().map(|element| element.value).collect()));
        self.reads[2] += u32::from(!origin(&self.arenas[arena].1).0.is_empty());
    }

    /// Takes an error that may be told only once.
    fn hear(&mut self, error: Error) {
        assert!(self.allowed.contains(&id(&error)), "{error} is no error of its own");
        assert!(self.told.insert(id(&error)), "{error} was told twice");
    }

    /// Reads each element alone, and collects all errors.
    fn finish(&mut self) {
        for (arena, row, column) in
            (0..ARENAS).flat_map(|arena| (0..SIDE * SIDE).map(move |at| (arena, at / SIDE, at % SIDE)))
        {
            let element = self.arenas[arena].0.slice(0, row..=row, 1).and_then(|it| it.slice(1, column..=column, 1));
            self.read(arena, &element.unwrap());
        }
        (0..=self.bad_calls).for_each(|_| self.act(&Action::Wait));
    }
}

/// The failures that some of `elements` came from, and the writes that some lack.
fn origin(elements: &[Element]) -> (Errors, Errors) {
    let all = |field: fn(&Element) -> &Errors| elements.iter().flat_map(field).copied().collect();
    (all(|element| &element.failed), all(|element| &element.lacks))
}

fn id(error: &Error) -> i64 {
    let Error::IndexOutOfRange { value, .. } = error else { panic!("{error}") };
    *value
}

#[test]
fn a_gpu_agrees_with_the_model_on_which_elements_are_sound() {
    let (device, reads) = (open(Default::default()), std::cell::Cell::new([0; 3]));
    let outcome = TestRunner::new(seeded(60)).run(&prop::collection::vec(actions(), 1..60), |actions| {
        // A case that has failed leaves its errors behind.
        while device.wait().is_err() {}
        let mut model = Model::new(&device);
        actions.iter().for_each(|action| model.act(action));
        model.finish();
        reads.set(std::array::from_fn(|at| reads.get()[at] + model.reads[at]));
        Ok(())
    });
    outcome.unwrap();
    assert!(reads.get().iter().all(|&count| count > 20), "too few reads of some kind: {reads:?}");
}
