//! x

use crate::subjects::Named;

pub const SUBJECTS: &[Named] = &[];
pub const TESTS: &[Named] = &[];
