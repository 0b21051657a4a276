//! The ctf format.
