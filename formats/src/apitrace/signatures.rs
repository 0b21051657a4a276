//! The signatures of functions, structs, enums, bit masks and frames, read at their first use and kept as sites.

use std::collections::HashMap;
use std::io::Read;

use aftertrace_core::trace::{Catalog, Field, FieldsBuf, Site, SiteId, SiteKind};

use super::codes::{frame, tag};
use super::conventions::{CallKind, Description, MAX_NAME, RETURN, Shape, SiteIndex};
use super::source::{Decompressor, ReadError, ReadResult};

/// The most memory that signatures, sites and threads may take together, roughly.
const MAX_HELD: usize = 128 << 20;
/// The memory counted for a name besides its bytes, and for a site or an entry of a table.
const NAME_COST: usize = size_of::<Field>();
const ENTRY_COST: usize = 2 * size_of::<Site>();
const MAX_MEMBERS: usize = 1 << 16;
/// The fields added after `return` to another program's function, for calls that have a backtrace or the fake flag.
const DETAILS: [&str; 2] = ["backtrace", "fake"];
const MAX_ARGUMENTS: usize = FieldsBuf::MAX_SLOTS - 1 - DETAILS.len();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FunctionKind {
    /// A call in another program's trace.
    Foreign,
    Record(CallKind),
    Description(Description),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Function {
    pub(super) kind: FunctionKind,
    pub(super) site: SiteId,
    /// How many of its arguments are the site's fields.
    pub(super) arguments: u16,
    /// The slot of the return value.
    pub(super) returned: u16,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Struct {
    pub(super) kind: StructKind,
    pub(super) members: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum StructKind {
    Some,
    Tuple,
    Struct(SiteId),
    Variant(SiteId),
}

/// An enum can have thousands of names, so one becomes a site only when it is used.
#[derive(Debug)]
enum Enumerator {
    Named(String),
    Used(SiteId),
}

#[derive(Debug, Default)]
pub(super) struct Signatures {
    pub(super) catalog: Catalog,
    /// Whether the file follows our conventions.
    pub(super) ours: bool,
    pub(super) described: HashMap<SiteIndex, SiteId>,
    held: usize,
    functions: HashMap<u64, Function>,
    detailed: HashMap<SiteId, SiteId>,
    structs: HashMap<u64, Struct>,
    enums: HashMap<u64, HashMap<i128, Enumerator>>,
    bitmasks: HashMap<u64, SiteId>,
    frames: HashMap<u64, SiteId>,
}

impl Signatures {
    /// Counts memory that is held until reading ends, and fails if that passes the limit.
    pub(super) fn hold(&mut self, bytes: usize) -> ReadResult<()> {
        self.held += bytes + NAME_COST;
        if self.held > MAX_HELD {
            return Err(ReadError::Excessive(format!("its names take more than {} MiB", MAX_HELD >> 20)));
        }
        Ok(())
    }

    pub(super) fn add_site(&mut self, site: Site) -> ReadResult<SiteId> {
        self.hold(ENTRY_COST)?;
        Ok(self.catalog.add_site(site))
    }

    pub(super) fn name(&mut self, source: &mut Decompressor<impl Read>) -> ReadResult<String> {
        let (length, mut bytes) = (source.length_up_to(MAX_NAME)?, Vec::new());
        source.bytes(length, length, &mut bytes)?;
        let name = String::from_utf8_lossy(&bytes).into_owned();
        self.hold(name.len()).map(|()| name)
    }

    fn definition(&mut self, source: &mut Decompressor<impl Read>) -> ReadResult<(String, Vec<String>)> {
        let name = self.name(source)?;
        let members = (0..source.length_up_to(MAX_MEMBERS)?).map(|_| self.name(source));
        Ok((name, members.collect::<Result<_, _>>()?))
    }

    /// The site that our own file described under this number.
    fn described(&self, index: SiteIndex) -> Option<SiteId> {
        self.described.get(&index).copied()
    }

    pub(super) fn function(&mut self, source: &mut Decompressor<impl Read>) -> ReadResult<Function> {
        let id = source.uint()?;
        if let Some(&known) = self.functions.get(&id) {
            return Ok(known);
        }
        let (name, mut arguments) = self.definition(source)?;
        let function = if self.ours {
            self.own_function(id, name, arguments)?
        } else {
            arguments.truncate(MAX_ARGUMENTS);
            let count = arguments.len() as u16;
            let mut site =
                Site::new(SiteKind::Function, name).with_fields(arguments.into_iter().chain([RETURN.into()]));
            site.untimed = true;
            Function { kind: FunctionKind::Foreign, site: self.add_site(site)?, arguments: count, returned: count }
        };
        self.functions.insert(id, function);
        Ok(function)
    }

    fn own_function(&mut self, id: u64, name: String, mut arguments: Vec<String>) -> ReadResult<Function> {
        if let Some(description) = Description::of_function(id).filter(|what| what.signature().0 == name) {
            return Ok(self.define(description));
        }
        let fields_before = |call_kind: CallKind| {
            let count = arguments.len().checked_sub(call_kind.extras().len())?;
            (count <= FieldsBuf::MAX_SLOTS && arguments[count..] == *call_kind.extras()).then_some(count)
        };
        let known = CallKind::of_function(id)
            .and_then(|(call_kind, index)| Some((call_kind, index, fields_before(call_kind)?)));
        let (call_kind, index, count) =
            known.ok_or_else(|| ReadError::Damaged(format!("function {id} has no signature")))?;
        let site = match self.described(index) {
            Some(site) => site,
            // `apitrace trim` may have dropped the description.
            None => {
                arguments.truncate(count);
                let kind = match call_kind {
                    CallKind::Call => SiteKind::Function,
                    CallKind::Event => SiteKind::Event,
                    CallKind::Poll | CallKind::Span | CallKind::Update => SiteKind::Span,
                };
                self.add_site(Site::new(kind, name).with_fields(arguments.into_iter().chain([RETURN.into()])))?
            }
        };
        let returned = self.catalog.site(site).fields.iter().position(|field| field.name == RETURN);
        let returned = returned.map_or(u16::MAX, |slot| slot as u16);
        Ok(Function { kind: FunctionKind::Record(call_kind), site, arguments: count as u16, returned })
    }

    /// Defines a description's signature without reading it, since damage may have hidden its first use.
    pub(super) fn define(&mut self, what: Description) -> Function {
        let kind = FunctionKind::Description(what);
        let function = Function { kind, site: SiteId::UNKNOWN, arguments: 0, returned: u16::MAX };
        self.functions.insert(what as u64, function);
        function
    }

    /// The same function with the fields for a backtrace and the fake flag, which few calls have.
    pub(super) fn with_details(&mut self, plain: SiteId) -> ReadResult<SiteId> {
        if let Some(&known) = self.detailed.get(&plain) {
            return Ok(known);
        }
        let mut site = self.catalog.site(plain).clone();
        site.fields.extend(DETAILS.map(Field::new));
        self.hold(site.name.len() + site.fields.iter().map(|field| field.name.len() + NAME_COST).sum::<usize>())?;
        let detailed = self.add_site(site)?;
        self.detailed.insert(plain, detailed);
        Ok(detailed)
    }

    pub(super) fn structure(&mut self, source: &mut Decompressor<impl Read>) -> ReadResult<Struct> {
        let id = source.uint()?;
        if let Some(&known) = self.structs.get(&id) {
            return Ok(known);
        }
        let (name, names) = self.definition(source)?;
        let members = names.len();
        let own = self.ours.then(|| Shape::of_struct(id)).and_then(|shape| match shape {
            Shape::Some => Some(StructKind::Some),
            Shape::Tuple(_) => Some(StructKind::Tuple),
            Shape::Struct(index) => self.described(index).map(StructKind::Struct),
            Shape::Variant(index) => self.described(index).map(StructKind::Variant),
        });
        let kind = match own {
            Some(kind) => kind,
            None => StructKind::Struct(self.add_site(Site::new(SiteKind::Struct, name).with_fields(names))?),
        };
        self.structs.insert(id, Struct { kind, members });
        Ok(Struct { kind, members })
    }

    /// Reads an enum's value, and finds its variant if the signature lists it.
    pub(super) fn enumerator(
        &mut self,
        source: &mut Decompressor<impl Read>,
        version: u64,
    ) -> ReadResult<(i128, Option<SiteId>)> {
        let (id, one_value) = (source.uint()?, version < 3);
        if !self.enums.contains_key(&id) {
            self.hold(ENTRY_COST)?;
            let mut values = HashMap::new();
            for _ in 0..if one_value { 1 } else { source.length_up_to(MAX_MEMBERS)? } {
                let name = self.name(source)?;
                let enumerator = self.described(SiteIndex(id)).map_or(Enumerator::Named(name), Enumerator::Used);
                values.entry(sint(source)?).or_insert(enumerator);
            }
            self.enums.insert(id, values);
        }
        let values = self.enums.entry(id).or_default();
        let number = if one_value { values.keys().next().copied().unwrap_or(0) } else { sint(source)? };
        let variant = match values.get_mut(&number) {
            None => None,
            Some(Enumerator::Used(site)) => Some(*site),
            Some(Enumerator::Named(name)) => {
                let mut site = Site::new(SiteKind::Variant, std::mem::take(name));
                site.number = number as u64;
                let site = self.add_site(site)?;
                self.enums.entry(id).or_default().insert(number, Enumerator::Used(site));
                Some(site)
            }
        };
        Ok((number, variant))
    }

    pub(super) fn bitmask(&mut self, source: &mut Decompressor<impl Read>) -> ReadResult<SiteId> {
        let id = source.uint()?;
        if let Some(&known) = self.bitmasks.get(&id) {
            return Ok(known);
        }
        let mut site = Site::new(SiteKind::Flags, "");
        for _ in 0..source.length_up_to(MAX_MEMBERS)? {
            site.fields.push(Field::new(self.name(source)?).with_number(source.uint()?));
        }
        let site = self.described(SiteIndex(id)).map_or_else(|| self.add_site(site), Ok)?;
        self.bitmasks.insert(id, site);
        Ok(site)
    }

    /// A frame is kept as a variant, named as apitrace prints it. Our own files' frames only repeat the stack.
    pub(super) fn frame(&mut self, source: &mut Decompressor<impl Read>) -> ReadResult<SiteId> {
        let id = source.uint()?;
        if let Some(&known) = self.frames.get(&id) {
            return Ok(known);
        }
        let (mut site, mut offset) = (Site::new(SiteKind::Variant, ""), None);
        loop {
            match source.byte()? {
                frame::END => break,
                frame::MODULE => site.target = self.name(source)?,
                frame::FUNCTION => site.name = self.name(source)?,
                frame::FILE => site.file = self.name(source)?,
                frame::LINE => site.line = source.uint()?.try_into().unwrap_or(0),
                frame::OFFSET => offset = Some(source.uint()?),
                other => return Err(ReadError::Damaged(format!("a frame has the unknown detail {other}"))),
            }
        }
        site.number = offset.unwrap_or(0);
        site.name = frame_name(&site, offset);
        self.hold(site.name.len())?;
        let site = if self.ours { SiteId::UNKNOWN } else { self.add_site(site)? };
        self.frames.insert(id, site);
        Ok(site)
    }
}

fn frame_name(frame: &Site, offset: Option<u64>) -> String {
    let mut name = if frame.target.is_empty() { "?".into() } else { frame.target.clone() };
    name.extend((!frame.name.is_empty()).then(|| format!(": {}", frame.name)));
    name.extend(offset.map(|offset| format!("+{offset:#x}")));
    name.extend((!frame.file.is_empty()).then(|| format!(": {}:{}", frame.file, frame.line)));
    name
}

fn sint(source: &mut Decompressor<impl Read>) -> ReadResult<i128> {
    match source.byte()? {
        tag::NEGATIVE => Ok(-i128::from(source.uint()?)),
        tag::UINT => Ok(source.uint()?.into()),
        other => Err(ReadError::Damaged(format!("an enum's value has the tag {other}"))),
    }
}
