//! Commands in an encoder, with a mark at the end of each command buffer that wgpu makes of them.
//!
//! Each compute pass gets a command buffer of its own, and so does each run of copies and clears between passes. On
//! Metal, wgpu does not notice when one of those is killed. So a pass ends by adding to a count, and a run of copies
//! ends by copying that count to a word of the receipt.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wgpu::{BindGroup, Buffer, BufferUsages, CommandEncoder, ComputePass, ComputePipeline};

use super::guarded::Guarded;
use super::parameters::ParameterCount;
use crate::Result;
use crate::kernel::WORD;

const LABEL: Option<&str> = Some("longstride marks");

/// The count of all passes that have run to their end, and the kernel that adds to it.
pub(super) struct Marks {
    count: Buffer,
    pipeline: ComputePipeline,
    bindings: BindGroup,
    started: AtomicBool,
    pub parameters: ParameterCount,
}

impl Marks {
    pub fn new(guarded: &Guarded) -> Result<Arc<Self>> {
        let count = guarded.create_buffer("longstride marks", WORD, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?;
        let parameters = ParameterCount::new(guarded)?;
        guarded.call(|device| {
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: LABEL,
                layout: None,
                module: &device.create_shader_module(wgpu::include_wgsl!("../../../shaders/mark.wgsl")),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            });
            let bindings = bind_count(device, &pipeline, &count);
            Arc::new(Self { count, pipeline, bindings, started: AtomicBool::new(false), parameters })
        })
    }

    /// What lets [`Self::add`] count in the first word of another buffer.
    pub fn bind(&self, guarded: &Guarded, count: &Buffer) -> Result<BindGroup> {
        guarded.call(|device| bind_count(device, &self.pipeline, count))
    }

    /// Adds 1 to the count that `bindings` name.
    pub fn add(&self, pass: &mut ComputePass, bindings: &BindGroup) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, bindings, &[]);
        pass.dispatch_workgroups(1, 1, 1);
    }

    /// Copies the device's count to word number `word` of `receipt`.
    pub fn copy_count(&self, encoder: &mut CommandEncoder, receipt: &Buffer, word: u64) {
        encoder.copy_buffer_to_buffer(&self.count, 0, receipt, word * WORD, WORD);
    }
}

fn bind_count(device: &wgpu::Device, pipeline: &ComputePipeline, count: &Buffer) -> BindGroup {
    device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: LABEL,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry { binding: 0, resource: count.as_entire_binding() }],
    })
}

pub(crate) struct Commands {
    /// Stays open from call to call. It is declared first because it must end before its encoder.
    pass: Option<ComputePass<'static>>,
    encoder: CommandEncoder,
    /// The device's marks and the batch's receipt; `None` in an engine's encoder, which is no batch of ours.
    marking: Option<(Arc<Marks>, Buffer)>,
    /// How many passes have begun. A copy of the count comes before each.
    passes: u32,
    #[cfg(test)]
    killer: crate::backend::tests::Killer,
}

impl Commands {
    pub(super) fn new(guarded: &Guarded, marking: Option<(Arc<Marks>, Buffer)>) -> Result<Self> {
        let descriptor = wgpu::CommandEncoderDescriptor { label: Some("longstride") };
        let encoder = guarded.call(|device| device.create_command_encoder(&descriptor))?;
        let first = marking.as_ref().is_some_and(|(marks, _)| !marks.started.swap(true, Relaxed));
        let mut commands = Self {
            pass: None,
            encoder,
            marking,
            passes: 0,
            #[cfg(test)]
            killer: crate::backend::tests::Killer::new(&guarded.device),
        };
        commands.starts_command_buffer();
        if first {
            // A new receipt holds zeros, so the count must leave zero before it can prove anything.
            commands.pass();
        }
        Ok(commands)
    }

    pub(super) fn pass(&mut self) -> &mut ComputePass<'static> {
        if self.pass.is_none() {
            self.mark_copies();
            self.passes += 1;
            self.starts_command_buffer();
        }
        let descriptor = wgpu::ComputePassDescriptor { label: Some("longstride"), timestamp_writes: None };
        self.pass.get_or_insert_with(|| self.encoder.begin_compute_pass(&descriptor).forget_lifetime())
    }

    pub(super) fn encoder(&mut self) -> &mut CommandEncoder {
        if let Some(mut pass) = self.pass.take() {
            if let Some((marks, _)) = &self.marking {
                marks.add(&mut pass, &marks.bindings);
            }
            drop(pass);
            self.starts_command_buffer();
        }
        &mut self.encoder
    }

    /// Ends the commands, and tells how much they add to the count of marks.
    pub(super) fn finish(mut self) -> (wgpu::CommandBuffer, u32) {
        // The count must grow, or a receipt that was never written could pass for this one.
        if self.passes == 0 {
            self.pass();
        }
        self.encoder();
        self.mark_copies();
        #[cfg(test)]
        self.killer.restore(&mut self.encoder);
        (self.encoder.finish(), self.passes)
    }

    fn mark_copies(&mut self) {
        if let Some((marks, receipt)) = &self.marking {
            marks.copy_count(&mut self.encoder, receipt, self.passes.into());
        }
    }

    /// Tests kill command buffers from here.
    fn starts_command_buffer(&mut self) {
        #[cfg(test)]
        self.killer.next(&mut self.encoder);
    }
}
