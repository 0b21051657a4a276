//! The TSDL text that declares our packets and event classes.

use std::collections::HashSet;
use std::slice::Iter;

use aftertrace_core::trace::{Catalog, Level, Printable, Site, SiteId};

use super::values::TypeNode;
use crate::ctf::comments::{DatumKind, Subject, TypeComment, process_comments};
use crate::ctf::constants::{NANOS_PER_SECOND, TRACER};
use crate::ctf::event_kind::{EventKind, Width};

/// Longer names are shortened in declarations; the site's comment keeps them whole.
const MAX_NAME_CHARS: usize = 512;

const TYPES: &str = "/* CTF 1.8 */
typealias integer { size = 8; align = 8; signed = false; } := u8;
typealias integer { size = 16; align = 8; signed = false; } := u16;
typealias integer { size = 32; align = 8; signed = false; } := u32;
typealias integer { size = 64; align = 8; signed = false; } := u64;
typealias integer { size = 64; align = 8; signed = true; } := i64;
typealias integer { size = 8; align = 8; signed = false; base = 16; } := x8;
typealias integer { size = 64; align = 8; signed = false; base = 16; } := x64;
typealias floating_point { exp_dig = 8; mant_dig = 24; align = 8; } := f32;
typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := f64;
";

const STREAM: &str = "typealias integer { size = 32; align = 8; signed = false; map = clock.monotonic.value; } := ts32;
typealias integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; } := ts64;
stream {
  id = 0;
  packet.context := struct {
    ts64 timestamp_begin; ts64 timestamp_end; u64 content_size; u64 packet_size;
    u64 packet_seq_num; u64 events_discarded;
  };
  event.header := struct {
    enum : u16 { compact = 0 ... 65534, extended = 65535 } id;
    variant <id> { struct { ts32 timestamp; } compact; struct { u32 id; ts64 timestamp; } extended; } v;
  } align(8);
  event.context := struct { u32 _thread; u32 _vtid; };
};
";

/// All that comes before the event classes.
pub(super) fn preamble(catalog: &Catalog, uuid: [u8; 16], started_unix_ns: u64) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    let uuid = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
    let (seconds, nanos) = (started_unix_ns / NANOS_PER_SECOND, started_unix_ns % NANOS_PER_SECOND);
    let (program, pid, descriptions) =
        (quoted(&catalog.process.program), catalog.process.pid, process_comments(catalog));
    format!(
        "{TYPES}trace {{
  major = 1; minor = 8; byte_order = le; uuid = \"{uuid}\";
  packet.header := struct {{ u32 magic; u8 uuid[16]; u32 stream_id; u64 stream_instance_id; }};
}};
env {{ tracer_name = \"{TRACER}\"; procname = {program}; vpid = {pid}; }};
clock {{ name = monotonic; freq = {NANOS_PER_SECOND}; offset_s = {seconds}; offset = {nanos}; absolute = true; }};
{STREAM}{descriptions}"
    )
}

/// Declares the general class of `kind`, which accepts any site and values.
pub(super) fn general_class(kind: EventKind) -> String {
    let (comment, numbers) = (TypeComment::new(Subject::Record(kind)), numbers(kind));
    let body = if kind.site_kind().is_some() {
        let values = "string _name; u32 _len; struct { string _name; string _value; } _values[_len];";
        format!("context := struct {{{numbers} u32 _site; }}; fields := {comment} struct {{ {values} }};")
    } else {
        let texts: String = kind.texts().iter().map(|name| format!(" string _{name};")).collect();
        format!("fields := {comment} struct {{{numbers}{texts} }};")
    };
    format!("event {{ name = \"{TRACER}:{}\"; id = {}; stream_id = 0;\n  {body}\n}};\n", kind.name(), kind as u16)
}

/// Declares the class for one site's records of one kind and shape. Unless `numbered`, all their numbers are 0.
pub(super) fn site_class(
    catalog: &Catalog,
    id: u16,
    site: SiteId,
    kind: EventKind,
    numbered: bool,
    shape: &[TypeNode],
) -> String {
    let named = catalog.site(site);
    let name = if kind == EventKind::Event { quoted(&named.name) } else { quoted_with(&named.name, kind.name()) };
    let context = if numbered { format!("context := struct {{{} }}; ", numbers(kind)) } else { String::new() };
    let comment = TypeComment { site: site.0, ..TypeComment::new(Subject::Record(kind)) };
    let fields = members(catalog, comment, Some(named), usize::MAX, &mut shape.iter());
    // The numbers are syslog's, as LTTng extends them.
    let level = match named.level {
        Level::Error => 3,
        Level::Warn => 4,
        Level::Info => 6,
        Level::Debug => 13,
        Level::Trace => 14,
    };
    format!(
        "event {{ name = {name}; id = {id}; stream_id = 0; loglevel = {level};\n  {context}fields := {fields};\n}};\n"
    )
}

fn numbers(kind: EventKind) -> String {
    let declare = |&(name, width): &(&str, Width)| match width {
        Width::Choice(labels) => format!(" {} _{name};", choice(labels.iter().copied())),
        Width::U32 => format!(" u32 _{name};"),
        Width::U64 => format!(" u64 _{name};"),
        Width::I64 => format!(" i64 _{name};"),
        Width::Address => format!(" x64 _{name};"),
    };
    kind.numbers().iter().map(declare).collect()
}

fn choice(labels: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let entry = |(value, label): (usize, _)| format!("{} = {value}", quoted(AsRef::as_ref(&label)));
    format!("enum : u8 {{ {} }}", labels.into_iter().enumerate().map(entry).collect::<Vec<_>>().join(", "))
}

/// A struct of the next `count` values, named by `site` or else by position.
fn members(
    catalog: &Catalog,
    mut comment: TypeComment,
    site: Option<&Site>,
    count: usize,
    nodes: &mut Iter<'_, TypeNode>,
) -> String {
    let (mut body, mut taken) = (String::new(), HashSet::new());
    for position in 0..count {
        let Some(node) = nodes.next() else { break };
        let mut name = site.map_or_else(|| format!("_{position}"), |site| identifier(site.field_name(node.slot)));
        // babeltrace2 refuses two members of one name, and compares each name with the earlier ones stripped.
        while taken.contains(&name) {
            name += &format!("_{position}");
        }
        taken.extend([name[1..].to_owned(), name.clone()]);
        comment.slots.push(node.slot);
        body += &format!(" {} {name};", value(catalog, *node, nodes));
    }
    format!("{comment} struct {{{body} }}")
}

/// The type of the value that `node` describes. The nodes of its parts come next in `nodes`.
fn value(catalog: &Catalog, node: TypeNode, nodes: &mut Iter<'_, TypeNode>) -> String {
    let comment = TypeComment { site: node.site.0, cut: node.cut, ..TypeComment::new(Subject::Value(node.kind)) };
    let (site, parts) = (catalog.site(node.site), usize::from(node.parts));
    let wrapper = TypeComment::new(Subject::Value(DatumKind::Wrapper));
    match node.kind {
        DatumKind::Uint => "u64".into(),
        DatumKind::Int => "i64".into(),
        DatumKind::F32 => "f32".into(),
        DatumKind::F64 => "f64".into(),
        DatumKind::Pointer => "x64".into(),
        DatumKind::Flags => format!("{comment} x64"),
        DatumKind::Null => format!("{comment} {}", choice(["None"])),
        DatumKind::Elided | DatumKind::Wrapper => format!("{comment} {}", choice(["…"])),
        DatumKind::Bool => format!("{comment} {}", choice(["false", "true"])),
        DatumKind::Uint128 => format!("{comment} struct {{ u64 _low; u64 _high; }}"),
        DatumKind::Int128 => format!("{comment} struct {{ u64 _low; i64 _high; }}"),
        DatumKind::Duration => format!("{comment} struct {{ u64 _secs; u32 _nanos; }}"),
        DatumKind::Char | DatumKind::Str | DatumKind::Formatted => format!("{comment} string"),
        DatumKind::Bytes => format!("{comment} struct {{ u32 _len; x8 _bytes[_len]; }}"),
        DatumKind::Array => {
            let mut shapes: Vec<String> =
                (0..parts).filter_map(|_| nodes.next().map(|&item| value(catalog, item, nodes))).collect();
            let item = if shapes.len() > 1 {
                let tag = choice((0..shapes.len()).map(|tag| format!("v{tag}")));
                let options: String = shapes.iter().zip(0..).map(|(shape, tag)| format!(" {shape} v{tag};")).collect();
                format!("{wrapper} struct {{ {tag} _tag; variant <_tag> {{{options} }} _value; }}")
            } else {
                shapes.pop().unwrap_or_else(|| "u64".into())
            };
            format!("{comment} struct {{ u32 _len; {item} _items[_len]; }}")
        }
        DatumKind::Tuple | DatumKind::Some if parts == 0 => format!("{comment} {}", choice(["()"])),
        DatumKind::Struct | DatumKind::Variant if parts == 0 => {
            format!("{comment} {}", choice([if site.name.is_empty() { "{}" } else { &site.name }]))
        }
        DatumKind::Tuple => members(catalog, comment, None, parts, nodes),
        DatumKind::Some => members(catalog, comment, Some(&Site::default().with_fields(["Some"])), parts, nodes),
        DatumKind::Struct => members(catalog, comment, Some(site), parts, nodes),
        DatumKind::Variant => {
            let inner = members(catalog, comment, Some(site), parts, nodes);
            format!("{wrapper} struct {{ {inner} {}; }}", identifier(&site.name))
        }
    }
}

/// A member's name. Readers strip the first underscore, which keeps it from being a keyword or one of our types.
fn identifier(name: &str) -> String {
    let safe = name.chars().take(MAX_NAME_CHARS).map(|it| if it.is_ascii_alphanumeric() { it } else { '_' });
    let name: String = std::iter::once('_').chain(safe).collect();
    if matches!(&*name, "_" | "_Bool" | "_Complex" | "_Imaginary") { name + "_" } else { name }
}

fn quoted(text: &str) -> String {
    quoted_with(text, "")
}

/// A string literal of `text`, with `:suffix` if there is one. babeltrace2 prints names as they are, so control
/// characters become visible escapes.
fn quoted_with(text: &str, suffix: &str) -> String {
    let short: String = text.chars().take(MAX_NAME_CHARS).collect();
    let escaped = Printable(&short).to_string().replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{escaped}{}{suffix}\"", if suffix.is_empty() { "" } else { ":" })
}
