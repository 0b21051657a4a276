//! The chrome format.
