// An attribute macro that puts a function's body inside another block, as rstest does.
extern crate proc_macro;

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

#[proc_macro_attribute]
pub fn nest(_: TokenStream, function: TokenStream) -> TokenStream {
    let mut tokens: Vec<TokenTree> = function.into_iter().collect();
    let body = tokens.pop().unwrap();
    tokens.push(Group::new(Delimiter::Brace, body.into()).into());
    tokens.into_iter().collect()
}
