//! Functions that compile, each of which leans on something that moving a body could break.
#![allow(missing_docs, async_fn_in_trait)]

use std::borrow::Cow;
use std::cell::RefCell;
use std::error::Error;
use std::fmt::{Debug, Display};
use std::future::{Future, ready};
use std::pin::Pin;

// Lifetimes that only an async function may elide or shorten.
#[traced(ret)]
pub async fn elided(items: impl IntoIterator<Item = &u8>) -> u8 { items.into_iter().sum() }
#[traced]
pub async fn anonymous(text: impl Into<Cow<'_, str>>) -> usize { text.into().len() }
#[traced]
pub async fn elided_deeper(rows: &mut Vec<impl AsRef<[&str]>>) { rows.clear(); }
#[traced]
pub async fn higher_ranked(step: impl Fn(&str) -> &str, text: &str) -> usize { step(text).len() }
#[traced(args, ret)]
pub async fn assigned(mut bytes: &[u8]) -> u8 { let copy = bytes.to_vec(); bytes = &copy; ready(bytes[0]).await }
#[traced]
pub async fn assigned_mutable(mut slot: &mut u8) { let mut spare = *slot; slot = &mut spare; *slot += 1; }
#[traced]
pub async fn assigned_inside(mut text: Option<&str>) -> bool { let own = format!("{text:?}"); text = Some(&own); text.is_some() }
#[traced]
pub async fn assigned_part(&(mut text, _): &(&str, u8)) -> usize { let own = text.repeat(2); text = &own; text.len() }

#[derive(Debug)]
pub struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    #[traced(args(self.0))]
    pub async fn shortened(mut self) -> usize { let own = self.0.repeat(2); self.0 = &own; self.0.len() }
    #[traced]
    pub async fn replaced(mut self: &Self) -> usize { let own = Cursor(self.0); self = &own; self.0.len() }
    #[traced]
    pub async fn printed(mut self) -> String { self.0 = &self.0[1..]; format!("{self:?}") }
    #[traced(ret)]
    pub async fn outlives(&self, _other: &str) -> &'a str { self.0 }
    #[traced(ret(Debug))]
    pub fn reborrowed(&mut self) -> &mut Self { self }
    #[traced]
    pub async fn pinned(mut self: Pin<&mut Self>) { self.as_mut().0 = ""; }
    #[traced]
    pub async fn boxed(self: Box<Self>) -> Self { *self }
    #[traced]
    pub async fn maker(&self) -> impl Fn(&Self) -> &'a str { |cursor| cursor.0 }
}

// Inference from the return type.
pub trait Measure: Fn(&str) -> usize {}
impl<F: Fn(&str) -> usize> Measure for F {}

#[traced]
pub async fn closure() -> impl Fn(&str) -> &str { |text| text.trim() }
#[traced]
pub async fn closure_once<T: Display>(first: T) -> impl FnOnce(&T) -> String { move |second| format!("{first}{second}") }
#[traced]
pub async fn closure_returned(mut total: u8) -> impl FnMut(u8) -> u8 + Send { loop { if ready(true).await { return move |n| { total += n.pow(2); total }; } } }
#[traced]
pub async fn closure_in_tuple(n: u8) -> (impl Fn(&[u8]) -> usize, u8) { match n { 0 => unimplemented!(), _ => (|bytes| bytes.len(), n) } }
#[traced]
pub async fn closure_by_supertrait() -> impl Measure { |text| text.len() }
#[traced]
pub async fn closure_async() -> impl AsyncFn(&str) -> usize { async |text| text.len() }
#[traced]
pub async fn closure_boxed() -> Box<dyn Fn(&str) -> usize> { Box::new(|text| text.len()) }
#[traced(ret(Display))]
pub async fn unsized_twice(early: bool) -> Box<dyn Display> { if early { return Box::new(1); } Box::new("") }
#[traced(ret)]
pub async fn slices(long: bool) -> &'static [u8] { if long { return &[1, 2]; } &[1] }
#[traced]
pub async fn pointer() -> fn(u8) -> u8 { |n| n.pow(2) }
#[traced(err)]
pub async fn converted(text: &str) -> Result<impl Iterator<Item = u8>, Box<dyn Error>> { Ok(0..text.parse()?) }
#[traced(err)]
pub fn converted_now(text: &str) -> Result<impl Debug, Box<dyn Error>> { Ok(text.parse::<u8>()?) }
#[traced]
pub async fn from_bound() -> impl Iterator<Item = u64> { std::iter::empty() }

macro_rules! opaque { () => { impl Debug }; }
macro_rules! never { () => { ! }; }
macro_rules! dynamic { () => { Box<dyn Debug> }; }
macro_rules! words { () => { impl Iterator<Item = &str> }; }
#[traced(ret(Debug))]
pub async fn macro_opaque() -> opaque!() { 1 }
#[traced(ret(Debug))]
pub fn macro_opaque_now() -> opaque!() { 1 }
#[traced(ret(Debug))]
pub async fn macro_coerced(early: bool) -> dynamic!() { if early { return Box::new(1); } Box::new("") }
#[traced]
pub fn macro_never() -> never!() { panic!() }
#[traced]
pub async fn macro_parameter(words: words!()) -> usize { words.count() }
#[traced]
pub async fn never() -> ! { loop { ready(()).await; } }

// Patterns, attributes and temporaries.
pub struct Unit;
#[traced(ret)]
pub async fn patterns(Unit: Unit, ref a: u8, b @ _: u8, [c, ..]: [u8; 2], r#in: u8) -> u8 { a + b + c + r#in }
#[traced(ret)]
pub async fn conditional(#[cfg(any())] gone: Missing, #[cfg(all())] here: u8, #[allow(unused)] idle: u8) -> u8 { here }
#[traced(ret)]
pub async fn temporary(cell: RefCell<u8>) -> u8 { *cell.borrow() }
#[traced(ret)]
pub fn temporary_now(cell: RefCell<u8>) -> u8 { *cell.borrow() }
#[traced(ret)]
pub fn recursive(cell: RefCell<u8>, more: bool) -> u8 { if more { recursive(cell.clone(), false) } else { *cell.borrow() } }
fn give_up() -> ! { std::process::abort() }
#[traced(ret)]
pub fn recursive_then_diverges(n: u8) -> u8 { if n > 0 { let _ = recursive_then_diverges(n - 1); } give_up() }
#[traced(ret(Debug))]
pub fn recursive_coerced(n: u8) -> Box<dyn Debug> { if n > 0 { drop(recursive_coerced(n - 1)); } Box::new(n) }
#[traced(ret)]
pub async fn recursive_later(n: u8) -> u8 { if n == 0 { 0 } else { Box::pin(recursive_later(n - 1)).await } }
#[traced(ret)]
pub async unsafe fn unchecked(pointer: *const u8) -> u8 { unsafe { *pointer } }
#[traced(ret)]
pub fn returned_early(early: bool) -> impl Future<Output = u8> { if early { return ready(1); } ready(2) }

// The argument of an alias need not be the future's output, whatever its name.
#[derive(Debug)]
pub struct Output;
pub type Fallible<T> = Pin<Box<dyn Future<Output = Result<T, u8>>>>;
#[traced(err)]
pub fn aliased() -> Fallible<Output> { Box::pin(async { Ok(Output) }) }
#[traced(err)]
pub fn aliased_future() -> Fallible<Box<dyn Future<Output = u8>>> { Box::pin(async { Err(1) }) }

pub trait Source {
    type Item;
    async fn next(&mut self, hint: &str) -> Option<Self::Item>;
    fn sendable(&self) -> impl Future<Output = u8> + Send;
    #[traced(ret)]
    async fn skip(&mut self) -> bool { self.next("").await.is_some() }
}

#[traced(ret)]
impl Source for u8 {
    type Item = Self;
    async fn next(&mut self, _: &str) -> Option<Self::Item> { Some(*self) }
    async fn sendable(&self) -> u8 { *self }
}

pub fn are_send() -> impl Send { (elided(&[1]), assigned(&[]), closure(), macro_opaque(), recursive_later(1)) }
