//! The TSDL text that declares our packets and event classes.

use std::collections::HashSet;
use std::slice::Iter;

use aftertrace_core::trace::{Catalog, Level, Printable, Site, SiteId};

use super::super::notes::{Form, Meaning, Note, process_facts};
use super::super::role::{Role, Width};
use super::super::{NANOS_PER_SECOND, TRACER};
use super::values::Step;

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
    let (program, pid, facts) = (quoted(&catalog.process.program), catalog.process.pid, process_facts(catalog));
    format!(
        "{TYPES}trace {{
  major = 1; minor = 8; byte_order = le; uuid = \"{uuid}\";
  packet.header := struct {{ u32 magic; u8 uuid[16]; u32 stream_id; u64 stream_instance_id; }};
}};
env {{ tracer_name = \"{TRACER}\"; procname = {program}; vpid = {pid}; }};
clock {{ name = monotonic; freq = {NANOS_PER_SECOND}; offset_s = {seconds}; offset = {nanos}; absolute = true; }};
{STREAM}{facts}"
    )
}

/// The class that takes any record of `role`.
pub(super) fn general_class(role: Role) -> String {
    let (note, numbers) = (Note::new(Meaning::Record(role)), numbers(role));
    let body = if role.site_kind().is_some() {
        let values = "string _name; u32 _len; struct { string _name; string _value; } _values[_len];";
        format!("context := struct {{{numbers} u32 _site; }}; fields := {note} struct {{ {values} }};")
    } else {
        let texts: String = role.texts().iter().map(|name| format!(" string _{name};")).collect();
        format!("fields := {note} struct {{{numbers}{texts} }};")
    };
    format!("event {{ name = \"{TRACER}:{}\"; id = {}; stream_id = 0;\n  {body}\n}};\n", role.name(), role as u16)
}

/// The class for one site's records of one role and shape. Without `numbered`, all their numbers are 0.
pub(super) fn site_class(
    catalog: &Catalog,
    id: u16,
    site: SiteId,
    role: Role,
    numbered: bool,
    shape: &[Step],
) -> String {
    let named = catalog.site(site);
    let name = if role == Role::Event { quoted(&named.name) } else { quoted_with(&named.name, role.name()) };
    let context = if numbered { format!("context := struct {{{} }}; ", numbers(role)) } else { String::new() };
    let note = Note { site: site.0, ..Note::new(Meaning::Record(role)) };
    let fields = members(catalog, note, Some(named), usize::MAX, &mut shape.iter());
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

fn numbers(role: Role) -> String {
    let declare = |&(name, width): &(&str, Width)| match width {
        Width::Choice(labels) => format!(" {} _{name};", choice(labels.iter().copied())),
        Width::U32 => format!(" u32 _{name};"),
        Width::U64 => format!(" u64 _{name};"),
        Width::I64 => format!(" i64 _{name};"),
        Width::Address => format!(" x64 _{name};"),
    };
    role.numbers().iter().map(declare).collect()
}

fn choice(labels: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let entry = |(value, label): (usize, _)| format!("{} = {value}", quoted(AsRef::as_ref(&label)));
    format!("enum : u8 {{ {} }}", labels.into_iter().enumerate().map(entry).collect::<Vec<_>>().join(", "))
}

/// A struct of the next `count` values, named by `site` or else by position.
fn members(catalog: &Catalog, mut note: Note, site: Option<&Site>, count: usize, steps: &mut Iter<'_, Step>) -> String {
    let (mut body, mut taken) = (String::new(), HashSet::new());
    for position in 0..count {
        let Some(step) = steps.next() else { break };
        let mut name = site.map_or_else(|| format!("_{position}"), |site| identifier(site.field_name(step.slot)));
        // babeltrace2 refuses two members of one name, and compares each name with the earlier ones stripped.
        while taken.contains(&name) {
            name += &format!("_{position}");
        }
        taken.extend([name[1..].to_owned(), name.clone()]);
        note.slots.push(step.slot);
        body += &format!(" {} {name};", value(catalog, *step, steps));
    }
    format!("{note} struct {{{body} }}")
}

/// The type of the value of `step`, whose parts are next in `steps`.
fn value(catalog: &Catalog, step: Step, steps: &mut Iter<'_, Step>) -> String {
    let note = Note { site: step.site.0, cut: step.cut, ..Note::new(Meaning::Value(step.form)) };
    let (site, parts) = (catalog.site(step.site), usize::from(step.parts));
    let wrapper = Note::new(Meaning::Value(Form::Wrapper));
    match step.form {
        Form::Uint => "u64".into(),
        Form::Int => "i64".into(),
        Form::F32 => "f32".into(),
        Form::F64 => "f64".into(),
        Form::Pointer => "x64".into(),
        Form::Flags => format!("{note} x64"),
        Form::Null => format!("{note} {}", choice(["None"])),
        Form::Elided | Form::Wrapper => format!("{note} {}", choice(["…"])),
        Form::Bool => format!("{note} {}", choice(["false", "true"])),
        Form::Uint128 => format!("{note} struct {{ u64 _low; u64 _high; }}"),
        Form::Int128 => format!("{note} struct {{ u64 _low; i64 _high; }}"),
        Form::Duration => format!("{note} struct {{ u64 _secs; u32 _nanos; }}"),
        Form::Char | Form::Str | Form::Formatted => format!("{note} string"),
        Form::Bytes => format!("{note} struct {{ u32 _len; x8 _bytes[_len]; }}"),
        Form::Array => {
            let mut shapes: Vec<String> =
                (0..parts).filter_map(|_| steps.next().map(|&item| value(catalog, item, steps))).collect();
            let item = if shapes.len() > 1 {
                let tag = choice((0..shapes.len()).map(|tag| format!("v{tag}")));
                let options: String = shapes.iter().zip(0..).map(|(shape, tag)| format!(" {shape} v{tag};")).collect();
                format!("{wrapper} struct {{ {tag} _tag; variant <_tag> {{{options} }} _value; }}")
            } else {
                shapes.pop().unwrap_or_else(|| "u64".into())
            };
            format!("{note} struct {{ u32 _len; {item} _items[_len]; }}")
        }
        Form::Tuple | Form::Some if parts == 0 => format!("{note} {}", choice(["()"])),
        Form::Struct | Form::Variant if parts == 0 => {
            format!("{note} {}", choice([if site.name.is_empty() { "{}" } else { &site.name }]))
        }
        Form::Tuple => members(catalog, note, None, parts, steps),
        Form::Some => members(catalog, note, Some(&Site::default().with_fields(["Some"])), parts, steps),
        Form::Struct => members(catalog, note, Some(site), parts, steps),
        Form::Variant => {
            let inner = members(catalog, note, Some(site), parts, steps);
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
