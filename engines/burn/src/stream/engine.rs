//! longstride on one device of burn.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::zip;
use std::sync::Arc;

use burn::backend::ir::{BackendIr, HandleContainer, TensorHandle, TensorIr, TensorStatus};
use burn_cubecl::cubecl::prelude::Client;
use burn_cubecl::cubecl::server::Handle;
use burn_cubecl::fusion::CubeFusionHandle;
use burn_cubecl::{CubeBackend, CubeDevice, kernel::untile};
use longstride::export::{ExportedPlan, Exporter, Input};
use longstride::{Operation, TensorSpec};
use parking_lot::{Mutex, RwLock};

use super::launcher::{Language, Launcher};
use super::node::Node;
use super::status::Statuses;
use super::types::{our_type, row_major, widened};
use crate::{Error, Result};

/// burn never closes a device, so neither does this.
static ENGINES: RwLock<Vec<Arc<Engine>>> = RwLock::new(Vec::new());

type Handles = HandleContainer<CubeFusionHandle>;

pub struct Engine {
    device: CubeDevice,
    launcher: Launcher,
    statuses: Mutex<Statuses>,
    calls: Mutex<BTreeMap<&'static str, u64>>,
}

impl Engine {
    pub fn new(device: CubeDevice, language: Language, exporter: Exporter) -> Result<Self> {
        let launcher = Launcher::new(device.client(), language, exporter)?;
        Ok(Self { device, launcher, statuses: Mutex::default(), calls: Mutex::default() })
    }

    /// Makes this the engine of its device, unless that has one.
    pub fn attach(self) {
        let mut engines = ENGINES.write();
        if engines.iter().all(|engine| engine.device != self.device) {
            engines.push(Arc::new(self));
        }
    }

    pub fn of(device: &CubeDevice) -> Option<Arc<Self>> {
        ENGINES.read().iter().find(|engine| engine.device == *device).cloned()
    }

    pub fn device(&self) -> &CubeDevice {
        &self.device
    }

    pub fn client(&self) -> &Client {
        &self.launcher.client
    }

    pub fn calls(&self) -> BTreeMap<&'static str, u64> {
        self.calls.lock().clone()
    }

    pub fn take_error(&self) -> Result<()> {
        self.statuses.lock().take_error(&self.launcher)
    }

    /// Enqueues `node`, and gives `handles` its outputs. After an error, its inputs are as they were.
    pub fn run(&self, node: &Node, handles: &mut Handles) -> Result<()> {
        let (mut inputs, mut memories) = (Vec::new(), Vec::new());
        for tensor in &node.inputs {
            let is_unique = node.inputs.iter().filter(|other| other.id == tensor.id).count() == 1;
            let (input, memory) = self.operand(tensor, is_unique, handles)?;
            inputs.push(input);
            memories.push(memory);
        }
        let plan = match &node.backward_of {
            Some(tensor) => self.plan(&backward(&node.operation, tensor, handles)?, &mut inputs, &mut memories)?,
            None => self.plan(&node.operation, &mut inputs, &mut memories)?,
        };
        let in_place = plan.outputs.is_empty();
        let specs = plan.outputs.iter().map(|output| &output.spec).chain(in_place.then_some(&inputs[0].spec));
        for (spec, wanted) in zip(specs.clone(), &node.outputs) {
            wanted.as_ref().map_or(Ok(()), |tensor| expect(spec, tensor))?;
        }

        let status = plan.is_checked().then(|| self.statuses.lock().slot(&self.launcher, &plan)).transpose()?;
        let mut results = self.launcher.launch(&plan, &memories, status);
        results.extend(in_place.then(|| memories.swap_remove(0)));
        node.inputs.iter().for_each(|tensor| handles.free(tensor));
        for ((spec, memory), wanted) in zip(specs, results).zip(&node.outputs) {
            if let Some(tensor) = wanted {
                handles.register_handle(tensor.id, self.handle(tensor, spec, memory));
            }
        }
        *self.calls.lock().entry(node.name).or_default() += 1;
        Ok(())
    }

    /// A destination that is still in use, or that overlaps itself, is replaced by a copy.
    fn plan(&self, operation: &Operation, inputs: &mut [Input], memories: &mut [Handle]) -> Result<Arc<ExportedPlan>> {
        match self.launcher.exporter.plan(operation, inputs) {
            Ok(plan) if plan.outputs.is_empty() && !inputs[0].consumed => {}
            Err(longstride::Error::Overlap { .. }) => {}
            plan => return Ok(plan?),
        }
        (inputs[0], memories[0]) = self.copy(&inputs[0], &memories[0])?;
        Ok(self.launcher.exporter.plan(operation, inputs)?)
    }

    /// A tensor that is stored in tiles, or that cannot be bound where it lies, is copied by burn.
    fn operand(&self, tensor: &TensorIr, is_unique: bool, handles: &Handles) -> Result<(Input, Handle)> {
        let handle = handle_of(tensor, handles)?;
        if handle.tiles.is_none() {
            let spec = spec(tensor, handle)?;
            if self.launcher.can_bind(&handle.handle, spec.bytes()) {
                let consumed = is_unique && tensor.status == TensorStatus::ReadWrite && handle.handle.can_mut();
                return Ok((Input { spec, consumed }, handle.handle.clone()));
            }
        }
        let shape = if tensor.shape.is_empty() { [1].into() } else { tensor.shape.clone() };
        let copy = CubeFusionHandle::from(
            untile(CubeBackend::float_tensor(TensorHandle { handle: handle.clone(), shape })).copy(),
        );
        Ok((Input { spec: spec(tensor, &copy)?, consumed: true }, copy.handle))
    }

    fn copy(&self, input: &Input, memory: &Handle) -> Result<(Input, Handle)> {
        let source = Input { consumed: false, ..input.clone() };
        let plan = self.launcher.exporter.plan(&Operation::cast(input.spec.dtype()), &[source])?;
        let copy = self.launcher.launch(&plan, std::slice::from_ref(memory), None).remove(0);
        Ok((Input { spec: plan.outputs[0].spec.clone(), consumed: true }, copy))
    }

    fn handle(&self, tensor: &TensorIr, spec: &TensorSpec, memory: Handle) -> CubeFusionHandle {
        let strides = if spec.strides().is_empty() { &[1] } else { spec.strides() };
        CubeFusionHandle {
            client: self.launcher.client.clone(),
            handle: memory,
            device: self.device.clone(),
            dtype: tensor.dtype,
            strides: strides.iter().map(|&stride| stride as usize).collect(),
            tiles: None,
            qparams: None,
        }
    }
}

fn handle_of<'a>(tensor: &TensorIr, handles: &'a Handles) -> Result<&'a CubeFusionHandle> {
    handles.get_handle_ref(&tensor.id).ok_or_else(|| Error::Burn(format!("it has not computed {:?}", tensor.id)))
}

/// The layout of a tensor that is stored in tiles is taken to be row-major.
fn spec(tensor: &TensorIr, handle: &CubeFusionHandle) -> Result<TensorSpec> {
    let refusal = || Error::Burn(format!("longstride takes no {:?} tensor of shape {:?}", tensor.dtype, tensor.shape));
    let spec = row_major(tensor.dtype, &tensor.shape).ok_or_else(refusal)?;
    if handle.tiles.is_some() {
        return Ok(spec);
    }
    Ok(spec.with_strides(&widened(&handle.strides[..tensor.shape.len()]))?)
}

fn backward(forward: &Operation, input: &TensorIr, handles: &Handles) -> Result<Operation> {
    Ok(forward.backward(&spec(input, handle_of(input, handles)?)?)?)
}

/// burn has promised `tensor` to later operations.
fn expect(spec: &TensorSpec, tensor: &TensorIr) -> Result<()> {
    let same_shape = spec.shape().iter().copied().eq(tensor.shape.iter().map(|&len| len as u64));
    if same_shape && our_type(tensor.dtype) == Some(spec.dtype()) {
        return Ok(());
    }
    Err(Error::Burn(format!("it expects {tensor:?}, where longstride gives {spec:?}")))
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Engine").field(&self.device).finish()
    }
}
