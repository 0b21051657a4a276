//! A procedural macro that links a member of the workspace.

use proc_macro::TokenStream;

#[proc_macro]
pub fn shout(word: TokenStream) -> TokenStream {
    format!("\"{}{}\"", word.to_string().to_uppercase(), plain::count_to(1)).parse().unwrap()
}
