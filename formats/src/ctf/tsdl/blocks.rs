//! Parses the top level of TSDL: the blocks that declare the trace, its clocks, its streams and their events.

use aftertrace_core::trace::Error;

use super::lexer::{Parsed, Problem, Token};
use super::metadata::{Clock, EventClass, Metadata, StreamClass};
use super::types::{Parser, Setting, Settings};
use crate::ctf::constants::{FORMAT, NANOS_PER_SECOND};

/// Parses all of `text`. Once the trace is declared, a declaration with a fault is damage, and is stepped over.
pub(super) fn parse(text: &str, damage: &mut dyn FnMut(u64, String)) -> Result<Metadata, Error> {
    let invalid = |it: Problem| Error::invalid(FORMAT, it.offset as u64, format!("metadata: {}", it.what));
    let mut parser = Parser::new(text);
    let (mut has_trace, mut first_problem) = (false, None);
    while parser.lexer.token != Token::End {
        let Err(problem) = declaration(&mut parser, &mut has_trace) else { continue };
        if problem.fatal || !has_trace {
            return Err(invalid(problem));
        }
        damage(problem.offset as u64, format!("metadata: {}", problem.what));
        first_problem.get_or_insert(problem);
        // No declaration fails when its first token is one of these, so the loop always makes progress.
        while !matches!(parser.lexer.token, Token::End | Token::Word("event" | "stream" | "clock" | "typealias")) {
            parser.lexer.take();
        }
    }
    if !has_trace {
        return Err(invalid(parser.lexer.problem("there is no `trace` block")));
    }
    if let Some(problem) = first_problem.filter(|_| parser.metadata.events.is_empty()) {
        return Err(invalid(problem));
    }
    let mut metadata = parser.metadata;
    if metadata.streams.is_empty() {
        metadata.streams.insert(0, StreamClass::default());
    }
    metadata.descriptions = parser.lexer.descriptions;
    Ok(metadata)
}

fn declaration(parser: &mut Parser<'_>, has_trace: &mut bool) -> Parsed<()> {
    if parser.alias()? {
        return Ok(());
    }
    if let Token::Word(block @ ("trace" | "env" | "clock" | "stream" | "event" | "callsite")) = parser.lexer.token {
        parser.lexer.take();
        let settings = parser.settings()?;
        match block {
            "trace" => trace(parser, &settings).map(|()| *has_trace = true)?,
            "env" => environment(&mut parser.metadata, settings),
            "clock" => clock(parser, &settings)?,
            "stream" => stream(&mut parser.metadata, &settings),
            "event" => event(&mut parser.metadata, &settings),
            _ => {}
        }
    } else {
        parser.specifier()?;
    }
    parser.lexer.expect(";")
}

fn trace(parser: &mut Parser<'_>, settings: &Settings) -> Parsed<()> {
    // Early tracers wrote 0.1 for what became 1.8.
    if settings.number("major").is_some_and(|major| major > 1) {
        return Err(parser.lexer.problem("only CTF 1.8 can be read"));
    }
    let metadata = &mut parser.metadata;
    metadata.big_endian = settings.big_endian().ok_or_else(|| parser.lexer.problem("the trace has no byte order"))?;
    let uuid = settings.text("uuid").and_then(|uuid| u128::from_str_radix(&uuid.replace('-', ""), 16).ok());
    metadata.uuid = uuid.map(u128::to_be_bytes);
    metadata.packet_header = settings.type_id("packet.header");
    Ok(())
}

fn environment(metadata: &mut Metadata, settings: Settings) {
    metadata.environment.extend(settings.0.into_iter().filter_map(|(key, setting)| match setting {
        Setting::Number(number) => Some((key, number.to_string())),
        Setting::Text(text) => Some((key, text)),
        Setting::Type(_) => None,
    }));
}

fn clock(parser: &mut Parser<'_>, settings: &Settings) -> Parsed<()> {
    let frequency = settings.number("freq").map_or(Ok(NANOS_PER_SECOND), u64::try_from);
    let (Ok(frequency @ 1..), Ok(offset_seconds)) = (frequency, settings.number("offset_s").unwrap_or(0).try_into())
    else {
        return Err(parser.lexer.problem("a clock's frequency or offset is out of range"));
    };
    let name = parser.name(settings.text("name").unwrap_or_default());
    let offset_ticks = settings.number("offset").unwrap_or(0);
    parser.metadata.clocks.insert(name, Clock { frequency, offset_seconds, offset_ticks });
    Ok(())
}

fn stream(metadata: &mut Metadata, settings: &Settings) {
    let [packet_context, event_header, event_context] =
        ["packet.context", "event.header", "event.context"].map(|key| settings.type_id(key));
    let id = settings.number("id").unwrap_or(0) as u64;
    metadata.streams.insert(id, StreamClass { packet_context, event_header, event_context });
}

fn event(metadata: &mut Metadata, settings: &Settings) {
    let stream = settings.number("stream_id").map_or_else(|| metadata.only_stream(), |id| id as u64);
    metadata.event_ids.insert((stream, settings.number("id").unwrap_or(0) as u64), metadata.events.len());
    metadata.events.push(EventClass {
        name: settings.text("name").unwrap_or_default().into(),
        log_level: settings.number("loglevel"),
        context: settings.type_id("context"),
        payload: settings.type_id("fields"),
    });
}
