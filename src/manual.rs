//! The manual: one page for each topic. Start with [devices and tensors](tensors).
//!
//! # Other pages
//!
//! These are not shown here. They are in the crate's source, which docs.rs links at the top of each page.
//!
//! | File | Topic |
//! | --- | --- |
//! | `CHANGELOG.md` | the steps to upgrade |
//! | `docs/performance.md` | measured times beside the bandwidth floor and other libraries |
//! | `docs/benchmarks.md` | how to measure |
//! | `docs/dx12.md` | testing DX12 on Linux, and the faults of its compiler FXC |
//! | `docs/architecture.md` | layers, planner, kernels, tests |
//! | `docs/extending.md` | how to add an operator |

/// Makes a module of each page in `docs`.
///
/// A page links by labels, and defines them as paths of files, which lead nowhere in rustdoc. Markdown takes the first
/// definition of a label, so those that are put before the page here replace its own.
macro_rules! pages {
    ($($page:ident),*) => {$(
        /// [costs-on-the-host]: crate::manual#other-pages
        /// [cuda]: crate::manual::cuda
        /// [cudarcs-version-of-cuda]: crate::manual::platforms#cudarcs-version-of-cuda
        /// [dx12]: crate::manual#other-pages
        /// [engines]: crate::manual::engines
        /// [expressions]: crate::manual::expressions
        /// [faults-of-fxc]: crate::manual#other-pages
        /// [guarantees]: crate::manual::guarantees
        /// [integration]: crate::manual::integration
        /// [limits]: crate#limits
        /// [memory-and-time]: crate::manual::indexing#memory-and-time
        /// [memory-limits]: crate::manual::platforms#memory-limits
        /// [order]: crate::manual::order
        /// [pooling]: crate::manual::pooling
        /// [prepared-operations]: crate::manual::integration#prepared-operations
        /// [reductions]: crate::manual::reductions
        /// [seven-guarantees]: crate#guarantees
        /// [when-errors-surface]: crate::manual::tensors#when-errors-surface
        ///
        #[doc = include_str!(concat!("../docs/", stringify!($page), ".md"))]
        pub mod $page {}
    )*};
}

pages!(
    tensors,
    platforms,
    integration,
    names,
    pooling,
    reductions,
    indexing,
    expressions,
    normalizations,
    order,
    engines,
    cuda,
    guarantees
);
