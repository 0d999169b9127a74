//! Commands in an encoder, with a mark at the end of each compute pass.
//!
//! wgpu gives each pass a command buffer of its own, and on Metal does not notice when one of those is killed.

use std::sync::Arc;

use wgpu::{Buffer, BufferUsages, CommandEncoder, ComputePass};

use super::guarded::Guarded;
use crate::Result;
use crate::kernel::WORD;

/// The count of all passes that have run to their end, and the kernel that adds to it.
pub(super) struct Marks {
    count: Buffer,
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
}

impl Marks {
    pub fn new(guarded: &Guarded) -> Result<Arc<Self>> {
        let label = "longstride marks";
        let count = guarded.create_buffer(label, WORD, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?;
        guarded.call(|device| {
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(label),
                layout: None,
                module: &device.create_shader_module(wgpu::include_wgsl!("../../../shaders/mark.wgsl")),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            });
            let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: Some(label),
                layout: &pipeline.get_bind_group_layout(0),
                entries: &[wgpu::BindGroupEntry { binding: 0, resource: count.as_entire_binding() }],
            });
            Arc::new(Self { count, pipeline, bindings })
        })
    }
}

pub(crate) struct Commands {
    /// Stays open from call to call. It is declared first because it must end before its encoder.
    pass: Option<ComputePass<'static>>,
    encoder: CommandEncoder,
    /// `None` in an engine's encoder, which runs in an order that we do not know.
    marks: Option<Arc<Marks>>,
    marked: u32,
}

impl Commands {
    pub(super) fn new(guarded: &Guarded, marks: Option<Arc<Marks>>) -> Result<Self> {
        let descriptor = wgpu::CommandEncoderDescriptor { label: Some("longstride") };
        let encoder = guarded.call(|device| device.create_command_encoder(&descriptor))?;
        Ok(Self { pass: None, encoder, marks, marked: 0 })
    }

    pub(super) fn pass(&mut self) -> &mut ComputePass<'static> {
        let descriptor = wgpu::ComputePassDescriptor { label: Some("longstride"), timestamp_writes: None };
        self.pass.get_or_insert_with(|| self.encoder.begin_compute_pass(&descriptor).forget_lifetime())
    }

    pub(super) fn encoder(&mut self) -> &mut CommandEncoder {
        if let (Some(mut pass), Some(marks)) = (self.pass.take(), &self.marks) {
            pass.set_pipeline(&marks.pipeline);
            pass.set_bind_group(0, &marks.bindings, &[]);
            pass.dispatch_workgroups(1, 1, 1);
            self.marked += 1;
        }
        &mut self.encoder
    }

    /// Ends with a copy of the count of marks to `offset` in `receipt`, and tells how many these commands add to it.
    pub(super) fn finish(mut self, receipt: &Buffer, offset: u64) -> (wgpu::CommandBuffer, u32) {
        if self.marked == 0 {
            self.pass();
        }
        if let Some(marks) = self.marks.clone() {
            self.encoder().copy_buffer_to_buffer(&marks.count, 0, receipt, offset, WORD);
        }
        (self.encoder.finish(), self.marked)
    }
}
