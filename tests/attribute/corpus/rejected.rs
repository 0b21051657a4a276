// Functions that do not compile. The attribute must neither hide nor move an error.
use std::rc::Rc;

#[traced(ret)]
pub async fn mismatched() -> u8 { "" } //~ error
#[traced(ret)]
pub fn mismatched_now() -> u8 { "" } //~ error
#[traced(ret)]
pub async fn immutable(n: u8) -> u8 { n += 1; n } //~ error
#[traced(ret)]
pub fn immutable_now(n: u8) -> u8 { n += 1; n } //~ error
#[traced]
pub async fn immutable_reference(text: &str) { text = ""; } //~ error
#[traced(ret)]
pub async fn moved(text: String) -> String { drop(text); text } //~ error
#[traced(ret)]
pub async fn escapes(text: String) -> &'static str { &text } //~ error
#[traced(ret)]
pub fn escapes_now(text: String) -> &'static str { &text } //~ error
#[traced(ret)]
pub async fn too_short(text: &str) -> &'static str { text } //~ error
#[traced(ret)]
pub async fn question(text: &str) -> u8 { text.parse::<u8>()? } //~ error
#[traced(ret)]
pub fn awaits() -> u8 { async { 1 }.await } //~ error
#[traced(ret)]
pub async fn unchecked(pointer: *const u8) -> u8 { *pointer } //~ error
#[traced(ret)]
pub async fn refutable(Some(n): Option<u8>) -> u8 { n } //~ error
#[traced]
pub async fn wrong_closure() -> impl Fn(&str) -> u8 { |text| text.len() } //~ error

#[traced]
async fn holds(_shared: Rc<u8>) {}
pub fn is_send() -> impl Send { holds(Rc::new(1)) } //~ error
