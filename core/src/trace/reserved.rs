//! Enums that may grow for users, yet are exhaustive for this project's own crates.

/// The content of an enum's hidden last variant. No value of it exists.
///
/// `#[non_exhaustive]` would force a wildcard arm on our other crates too, and that arm would silently swallow a new
/// variant. With a hidden variant instead, users still need a wildcard, while our crates name `Reserved(_)` and get a
/// compile error for each variant that is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reserved(std::convert::Infallible);

impl Reserved {
    /// The body of a match arm that can never run.
    pub const fn unreachable(self) -> ! {
        match self.0 {}
    }
}
