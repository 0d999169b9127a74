//! The one error type.

use std::fmt;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use crate::DType;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is outside what the call accepts.
    #[error("invalid {argument}: {reason}")]
    InvalidArgument {
        /// The argument at fault.
        argument: &'static str,
        /// Its value and what it has to be.
        reason: String,
    },
    /// A tensor does not have the shape that the call needs.
    #[error("{argument} has shape {actual:?}, but must have shape {expected:?}")]
    ShapeMismatch {
        /// The tensor at fault.
        argument: &'static str,
        /// The shape it needs.
        expected: Vec<u64>,
        /// The shape it has.
        actual: Vec<u64>,
    },
    /// A tensor does not have the element type that the call needs.
    #[error("{argument} has type {actual}, but must have type {expected}")]
    TypeMismatch {
        /// The tensor at fault.
        argument: &'static str,
        /// The type it needs.
        expected: DType,
        /// The type it has.
        actual: DType,
    },
    /// The operation has no meaning for this element type.
    #[error("{operation} is not defined for {dtype}; it takes {supported}")]
    UnsupportedType {
        /// The operation's name.
        operation: &'static str,
        /// The type it was given.
        dtype: DType,
        /// The types it accepts.
        supported: &'static str,
    },
    /// A size is above one of the crate's fixed limits.
    #[error("{what} is above the limit of {limit}")]
    TooLarge {
        /// The size and its value.
        what: String,
        /// The largest value allowed.
        limit: u64,
    },
    /// A view reaches outside its storage.
    #[error("the view reaches elements {first} to {last} of a storage that has {len}")]
    ViewOutOfBounds {
        /// The lowest element that the view addresses.
        first: i128,
        /// The highest element that the view addresses.
        last: i128,
        /// Elements in the storage.
        len: u64,
    },
    /// An output shares memory with itself, with an input or with another output.
    #[error("{output} overlaps {other}")]
    Overlap {
        /// The output at fault.
        output: &'static str,
        /// What it overlaps.
        other: &'static str,
    },
    /// The tensors of one call are on different devices.
    #[error("{argument} is on another device than the first tensor of the call")]
    DeviceMismatch {
        /// The tensor at fault.
        argument: &'static str,
    },
    /// An index type cannot address every position that it would have to.
    #[error("{dtype} indices cannot address {len} positions; use {use_instead}")]
    IndexTypeTooNarrow {
        /// The type that was given.
        dtype: DType,
        /// The positions to be addressed.
        len: u64,
        /// The narrowest type that can address them.
        use_instead: DType,
    },
    /// An index names no position. A destination that was to be updated in place is as it was.
    #[error("{operation}: index {value} at position {position} is outside the valid range {valid:?}")]
    IndexOutOfRange {
        /// The operation's name.
        operation: &'static str,
        /// The first bad index.
        value: i64,
        /// Its row-major position in the index tensor.
        position: u64,
        /// The values that an index may have.
        valid: std::ops::Range<i64>,
    },
    /// An offset of a segment is below the one before it, or outside what the offsets cut. Nothing was written.
    #[error("segment_reduce: offset {value} at position {position} {}", fault_of_offset(*value, *len))]
    InvalidOffset {
        /// The first bad offset.
        value: i64,
        /// Its position among the offsets.
        position: u64,
        /// The largest value that an offset may have: the length of the dimension, or of `order` if there is one.
        len: u64,
    },
    /// An index given to the backward pass of a max pool cannot have come from the forward pass.
    #[error("max pool backward: index {value} at position {position} names no input of its own window")]
    IndexOutsideWindow {
        /// The first bad index.
        value: i64,
        /// Its row-major position in the index tensor.
        position: u64,
    },
    /// More late errors came than the device keeps. It follows those that were kept.
    #[error("{count} further late errors were dropped, since the device keeps only {kept} until they are taken")]
    ErrorsDropped {
        /// How many were dropped, and not returned by any read either.
        count: u64,
        /// The most that the device keeps.
        kept: u64,
    },
    /// The device lacks something that the operation needs.
    #[error("this device has no {feature}; {remedy}")]
    MissingFeature {
        /// What is missing.
        feature: &'static str,
        /// What to do instead.
        remedy: &'static str,
    },
    /// There is not enough memory. The device and its tensors stay usable.
    #[error("out of memory for {requested} bytes: {reason}")]
    OutOfMemory {
        /// The size of the allocation.
        requested: u64,
        /// Which memory ran out, and its limit where that is known.
        reason: String,
    },
    /// The back end that was asked for is not on this machine.
    #[error("the {backend} back end is not available: {reason}")]
    BackendUnavailable {
        /// The back end's name.
        backend: &'static str,
        /// What is missing, and what to install.
        reason: String,
    },
    /// The device stopped working, and its tensors are gone.
    #[error("the device was lost: {0}")]
    DeviceLost(String),
    /// The driver or its shader compiler refused valid work.
    ///
    /// If wgpu, CUDA or the system gave an error of its own, that is the [`source`](std::error::Error::source). In a
    /// browser there is only the message.
    #[error(transparent)]
    Driver(DriverError),
}

fn fault_of_offset(value: i64, len: u64) -> String {
    if u64::try_from(value).is_ok_and(|value| value <= len) {
        "is below the one before it".into()
    } else {
        format!("is outside the valid range 0..={len}")
    }
}

impl Error {
    /// If this is a lack of memory, says that it was met while allocating `requested` bytes in all.
    pub(crate) fn for_request(self, requested: u64) -> Self {
        match self {
            Self::OutOfMemory { reason, .. } => Self::OutOfMemory { requested, reason },
            other => other,
        }
    }

    pub(crate) fn invalid(argument: &'static str, reason: impl Into<String>) -> Self {
        Self::InvalidArgument { argument, reason: reason.into() }
    }

    pub(crate) fn caused(message: String, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Driver(DriverError { message, cause: Some(Arc::new(cause)) })
    }
}

/// What [`Error::Driver`] holds. It derefs to its message, and two are equal if their messages are.
#[derive(Clone)]
pub struct DriverError {
    message: String,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl<T: Into<String>> From<T> for DriverError {
    fn from(message: T) -> Self {
        Self { message: message.into(), cause: None }
    }
}

impl Deref for DriverError {
    type Target = str;

    fn deref(&self) -> &str {
        &self.message
    }
}

impl PartialEq for DriverError {
    fn eq(&self, other: &Self) -> bool {
        self.message == other.message
    }
}

impl Eq for DriverError {}

// Nothing changes the cause, so a panic cannot leave it half changed.
impl UnwindSafe for DriverError {}
impl RefUnwindSafe for DriverError {}

impl fmt::Debug for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the driver failed: {}", self.message)
    }
}

impl std::error::Error for DriverError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.cause.as_deref()?)
    }
}
