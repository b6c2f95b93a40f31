//! Arithmetic, and the functions of numbers.

pub mod arithmetic;
pub mod floats;
pub mod math;
pub mod number_format;
pub mod rounding;
