//! Functions that draw lints. All lints are compared; those named after `//~` must be among them.
#![allow(missing_docs)]

use std::future::{Future, ready};
use std::io::Read;

#[traced(ret)]
pub fn unused(idle: u8) -> u8 { 1 } //~ unused_variables
#[traced(ret)]
pub async fn unused_later(idle: u8) -> u8 { 1 } //~ unused_variables
#[traced]
pub async fn unused_reference(idle: &u8) {} //~ unused_variables
#[traced]
pub async fn unused_part((idle, _): (u8, u8)) {} //~ unused_variables
#[traced(ret)]
pub async fn needless_mut(mut n: u8) -> u8 { n } //~ unused_mut
#[traced(ret)]
pub async fn needless_mut_reference(mut n: &u8) -> u8 { *n } //~ unused_mut
#[traced(ret)]
pub fn overwritten(mut n: u8) -> u8 { n = 1; n } //~ unused_assignments
#[traced(ret)]
pub async fn overwritten_later(mut n: u8) -> u8 { n = 1; n } //~ unused_assignments
#[traced(ret)]
pub async fn camel(userId: u8) -> u8 { userId } //~ non_snake_case
#[traced(ret)]
pub async fn expected(#[expect(unused_variables)] idle: u8, #[expect(non_snake_case)] userId: u8) -> u8 { userId }
#[traced(ret)]
pub async fn unfulfilled(#[expect(unused_variables)] n: u8) -> u8 { n } //~ unfulfilled_lint_expectations
#[traced(ret)]
async fn dead() -> u8 { 1 } //~ dead_code
#[traced(ret)]
pub async fn after_return() -> u8 { return 1; 2 } //~ unreachable_code
#[traced(ret)]
pub async fn diverges() -> u8 { todo!() }
#[traced(ret)]
pub fn diverges_now() -> u8 { std::process::exit(1) }
#[traced(ret)]
pub async fn parenthesised() -> u8 { (1) } //~ unused_parens
#[traced(ret)]
pub fn parenthesised_now() -> u8 { (1) } //~ unused_parens
#[traced(ret)]
pub fn endless(n: u8) -> u8 { endless(n) } //~ unconditional_recursion
#[traced(args)]
pub fn endless_with_arguments(n: u8) { endless_with_arguments(std::hint::black_box(n)); } //~ unconditional_recursion
#[traced(err)]
pub fn endless_fallible(n: u8) -> Result<u8, u8> { endless_fallible(n) } //~ unconditional_recursion
pub struct Endless;
impl Endless {
    #[traced(ret)]
    pub fn method(&self) -> u8 { self.method() } //~ unconditional_recursion
    #[traced(ret)]
    pub fn associated<T>() -> u8 { Self::associated::<T>() } //~ unconditional_recursion
}
#[traced(ret)]
pub async unsafe fn implicit(pointer: *const u8) -> u8 { *pointer } //~ E0133
#[traced]
pub async fn spelt_out<'a>(text: &'a str) { let _ = text; } //~ single_use_lifetimes
#[traced(ret)]
pub async fn qualified() -> std::string::String { String::new() } //~ unused_qualifications

struct Private;
#[traced]
pub async fn leaks() -> Private { Private } //~ private_interfaces

#[traced(ret)]
#[must_use]
pub async fn token() -> u8 { 1 }
#[traced]
pub async fn drops_output() { token().await; } //~ unused_must_use
#[traced]
pub async fn drops_future() { unused_later(1); } //~ unused_must_use

#[traced]
#[track_caller] //~ ungated_async_fn_track_caller
pub async fn located() {}

#[traced]
#[deprecated]
pub async fn old() {}
#[traced]
pub async fn uses_old() { old().await; } //~ deprecated

pub trait Public {
    #[traced(ret)]
    async fn provided(&self) -> u8 { ready(1).await } //~ async_fn_in_trait
    #[traced]
    #[expect(async_fn_in_trait)]
    async fn expected(&self) {}
}

#[traced(ret)]
pub trait Block {
    async fn provided(&self) -> u8 { 1 } //~ async_fn_in_trait
}

#[traced(ret)]
pub async fn never_waits() -> u8 { 1 } //~ clippy::unused_async
#[traced(ret)]
pub fn by_vector(items: &Vec<u8>) -> usize { items.len() } //~ clippy::ptr_arg
#[traced(ret)]
pub fn by_value(text: String) -> usize { text.len() } //~ clippy::needless_pass_by_value
#[traced(ret)]
fn tiny(n: &u8) -> u8 { *n } //~ clippy::trivially_copy_pass_by_ref
#[traced(ret)]
pub fn returns() -> u8 { return 1; } //~ clippy::needless_return
#[traced(ret)]
pub async fn returns_later() -> u8 { return ready(1).await; } //~ clippy::needless_return
#[traced(ret)]
fn wraps() -> Option<u8> { Some(1) } //~ clippy::unnecessary_wraps
#[traced(err)]
pub async fn undocumented() -> Result<u8, u8> { ready(Ok(1)).await } //~ clippy::missing_errors_doc
#[traced(err)]
pub fn partial(mut from: impl Read) -> std::io::Result<()> { from.read(&mut [0])?; Ok(()) } //~ clippy::unused_io_amount
#[traced]
pub fn by_hand() -> impl Future<Output = u8> { async { 1 } } //~ clippy::manual_async_fn
#[traced(args)]
pub async fn not_send(n: std::rc::Rc<u8>) -> u8 { ready(*n).await } //~ clippy::future_not_send
#[traced(args)]
pub fn ignores(_quiet: u8) {}
#[traced(slow = "1s")]
pub fn has_items() -> u8 { const ONE: u8 = 1; ONE }

#[derive(Copy, Debug, Eq, PartialEq)]
pub struct Id(u8);

#[traced(ret(Debug))]
impl Clone for Id {
    fn clone(&self) -> Self { *self }
}

#[traced(ret)]
impl PartialOrd for Id {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> { Some(self.cmp(other)) }
}

impl Ord for Id {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering { self.0.cmp(&other.0) }
}

impl Id {
    #[traced(ret)]
    fn ignores_self(&self) -> u8 { 1 } //~ clippy::unused_self
    #[traced]
    pub async fn needless_mut_self(mut self) -> u8 { self.0 } //~ unused_mut
}
