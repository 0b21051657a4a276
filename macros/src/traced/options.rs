//! Parses the attribute's options.

use proc_macro2::{Ident, Span};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, LitStr, Result, Token, parenthesized, token};

use crate::crate_path::CratePath;
use crate::fields::{Field, Style};
use crate::site;

/// Where an item's options come from. An inherited option that cannot apply is ignored, and an item's own is an error.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Own,
    /// The item's own, on an attribute that has moved behind the other attributes.
    Deferred,
    Inherited,
}

#[derive(Default)]
pub(super) struct Options {
    pub(super) args: Option<Args>,
    pub(super) ret: Option<Reported>,
    pub(super) err: Option<Reported>,
    pub(super) name: Option<LitStr>,
    pub(super) level: Option<Ident>,
    pub(super) skip: bool,
    pub(super) untimed: bool,
    pub(super) slow: Option<LitStr>,
    pub(super) stuck: Option<LitStr>,
    pub(super) root: Option<CratePath>,
}

pub(super) enum Args {
    /// Every parameter but `self`.
    All,
    Listed(Vec<Field>),
}

/// The option `ret` or `err`.
#[derive(Clone, Copy)]
pub(super) struct Reported {
    pub(super) style: Style,
    pub(super) place: Span,
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> Result<Options> {
        let mut options = Options::default();
        let mut given: Vec<Ident> = Vec::new();
        while !input.is_empty() {
            let key = Ident::parse_any(input).map_err(|error| unknown(error.span()))?;
            if given.contains(&key) {
                return Err(Error::new(key.span(), format!("`{key}` is given twice")));
            }
            options.parse_one(&key, input)?;
            if options.skip && key != "crate" && given.iter().any(|earlier| earlier != "crate") {
                return Err(Error::new(key.span(), "`skip` records nothing, so it takes no other option"));
            }
            if options.untimed && (options.slow.is_some() || options.stuck.is_some()) {
                return Err(Error::new(key.span(), "`slow` and `stuck` need the time, which `untimed` leaves out"));
            }
            given.push(key);
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(options)
    }
}

impl Options {
    fn parse_one(&mut self, key: &Ident, input: ParseStream<'_>) -> Result<()> {
        match key.to_string().as_str() {
            "args" if input.peek(token::Paren) => {
                let list;
                parenthesized!(list in input);
                self.args = Some(Args::Listed(list.parse_terminated(Field::parse, Token![,])?.into_iter().collect()));
            }
            "args" => self.args = Some(Args::All),
            "ret" => self.ret = Some(parse_reported(key, input, Style::Value)?),
            "err" => self.err = Some(parse_reported(key, input, Style::Display)?),
            "name" => self.name = Some(parse_text(key, input, "checkout")?),
            "level" => self.level = Some(site::level(&parse_text(key, input, "debug")?)?),
            "skip" => self.skip = true,
            "untimed" => self.untimed = true,
            "slow" => self.slow = Some(parse_text(key, input, "50ms")?),
            "stuck" => self.stuck = Some(parse_text(key, input, "10s")?),
            "crate" => self.root = Some(input.parse()?),
            _ => return Err(unknown(key.span())),
        }
        Ok(())
    }

    pub(super) fn root(&self) -> CratePath {
        self.root.clone().unwrap_or_default()
    }

    /// Refuses the options that only make sense on a single function.
    pub(super) fn check_for_block(&self) -> Result<()> {
        if let Some(name) = &self.name {
            return Err(Error::new(name.span(), "`name` goes on one function, not on a block"));
        }
        match &self.args {
            Some(Args::Listed(fields)) if !fields.is_empty() => {
                Err(Error::new(fields[0].place, "a list of arguments goes on one function; a block takes bare `args`"))
            }
            _ => Ok(()),
        }
    }
}

fn unknown(place: Span) -> Error {
    Error::new(
        place,
        "the options are `args`, `ret`, `err`, `name`, `level`, `skip`, `untimed`, `slow`, `stuck` and `crate`",
    )
}

fn parse_reported(key: &Ident, input: ParseStream<'_>, mut style: Style) -> Result<Reported> {
    if input.peek(token::Paren) {
        let inside;
        parenthesized!(inside in input);
        let place = inside.span();
        let named = inside.parse().ok().and_then(|name| Style::named(&name));
        style = named.ok_or_else(|| Error::new(place, "expected `Value`, `Debug` or `Display`"))?;
    }
    Ok(Reported { style, place: key.span() })
}

fn parse_text(key: &Ident, input: ParseStream<'_>, example: &str) -> Result<LitStr> {
    let text = input.parse::<Token![=]>().and_then(|_| input.parse());
    text.map_err(|_| Error::new(key.span(), format!("expected a string, as in `{key} = \"{example}\"`")))
}
