mod compilers;
pub(crate) mod families;
mod integers;
mod module;
mod rules;
mod translations;
mod uniformity;
