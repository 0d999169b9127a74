//! What makes a wrapper look like the module that it holds.

/// For a struct whose field `inner` is a module of burn. A derived `Module` would add that field to the path of each
/// parameter, and checkpoints would not load.
macro_rules! wraps {
    ($name:ident, $inner:ty) => {
        impl burn::module::Module for $name {
            fn collect_devices(&self, devices: burn::module::Devices) -> burn::module::Devices {
                self.inner.collect_devices(devices)
            }

            fn fork(self, device: &burn::tensor::Device) -> Self {
                self.with(|inner| inner.fork(device))
            }

            fn to_device(self, device: &burn::tensor::Device) -> Self {
                self.with(|inner| inner.to_device(device))
            }

            fn train(self) -> Self {
                self.with(burn::module::Module::train)
            }

            fn valid(&self) -> Self {
                self.clone().with(|inner| inner.valid())
            }

            fn materialize(self) -> Self {
                self.with(burn::module::Module::materialize)
            }

            fn num_params(&self) -> usize {
                burn::module::Module::num_params(&self.inner)
            }

            fn visit<V: burn::module::ModuleVisitor>(&self, visitor: &mut V) {
                self.inner.visit(visitor);
            }

            fn map<M: burn::module::ModuleMapper>(self, mapper: &mut M) -> Self {
                self.with(|inner| inner.map(mapper))
            }
        }

        impl $name {
            fn with(mut self, change: impl FnOnce($inner) -> $inner) -> Self {
                self.inner = change(self.inner);
                self
            }
        }

        impl burn::module::ModuleDisplayDefault for $name {
            fn content(&self, content: burn::module::Content) -> Option<burn::module::Content> {
                self.inner.content(content)
            }

            fn num_params(&self) -> usize {
                burn::module::Module::num_params(&self.inner)
            }
        }

        impl burn::module::ModuleDisplay for $name {
            fn format(&self, settings: burn::module::DisplaySettings) -> String {
                self.inner.format(settings)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&self.inner, f)
            }
        }

        impl std::ops::Deref for $name {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.inner
            }
        }

        impl std::ops::DerefMut for $name {
            fn deref_mut(&mut self) -> &mut $inner {
                &mut self.inner
            }
        }
    };
}

pub(super) use wraps;
