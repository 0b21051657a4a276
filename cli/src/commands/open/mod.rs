//! `open`: the timeline in Perfetto's UI.

mod server;

use std::fs::File;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::{env, thread};

use aftertrace_formats::{Destination, Format, Output};
use anyhow::{Context, Result};
use server::{Server, UI_ORIGIN};

use crate::analysis::convert::convert;
use crate::commands::convert::{DestinationJson, write_caveats, write_json};
use crate::commands::header::write_header;
use crate::input::source::TraceSource;
use crate::print::Printer;

#[derive(Clone, Copy, Debug, clap::Args)]
#[group(id = "open")]
pub struct Options {
    /// The port on 127.0.0.1; Perfetto's UI may fetch only from 9001
    #[arg(long, default_value_t = 9001)]
    pub port: u16,
    /// Start no browser; print what to do
    #[arg(long)]
    pub no_browser: bool,
}

/// What the server's thread and the browser's thread report back.
enum Notice {
    Served(std::io::Result<()>),
    NoBrowser,
}

pub fn report(source: &TraceSource<'_>, options: Options, out: &mut Printer<'_>) -> Result<()> {
    let server = Server::bind(options.port).with_context(|| {
        format!(
            "cannot listen on 127.0.0.1:{}; is another `aftertrace open` or a trace processor running?",
            options.port
        )
    })?;
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let path = folder.path().join("trace.pftrace");
    let converted =
        convert(source, &Output { format: Format::Perfetto, destination: Destination::Path(path.clone()) }, None)?;
    let file = File::open(path).context("cannot read the converted trace")?;
    // The open file stays readable once its folder is deleted, and Ctrl-C during the wait then leaves nothing behind.
    drop(folder);
    let (port, trace_url) = (server.port, server.url());
    let url = format!("{UI_ORIGIN}/#!/?url={trace_url}");
    if out.wants_json {
        write_json("open", &converted, DestinationJson::Browser { url: &url, trace_url: &trace_url }, out)?;
    } else {
        write_header(&converted.summary, out)?;
        write_caveats(&converted, out)?;
        writeln!(out, "\nServing the trace until a browser has fetched it, at\n{url}")?;
    }
    out.stream.flush()?;
    let (sender, notices) = mpsc::channel();
    let launcher = sender.clone();
    thread::spawn(move || sender.send(Notice::Served(server.serve_once(&file))));
    // The browser gets a thread of its own, since some browsers' commands return only when the window is closed.
    thread::spawn(move || (options.no_browser || !launch(&url)).then(|| launcher.send(Notice::NoBrowser)));
    for notice in notices {
        match notice {
            Notice::Served(served) => return served.context("cannot serve the trace"),
            Notice::NoBrowser if out.wants_json => {}
            Notice::NoBrowser => {
                writeln!(out, "\nNo browser was started. Open that address in one. From another machine, first:")?;
                writeln!(out, "  ssh -L {port}:127.0.0.1:{port} THIS_MACHINE")?;
                writeln!(out, "Or press Ctrl-C, and drop a converted file on {UI_ORIGIN}:")?;
                writeln!(out, "  aftertrace convert {} -o trace.pftrace", source.arguments)?;
                out.stream.flush()?;
            }
        }
    }
    Ok(())
}

/// Runs `BROWSER`, or else the system's opener, and says whether that went well.
fn launch(url: &str) -> bool {
    let has_display =
        ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env::var_os(name).is_some_and(|it| !it.is_empty()));
    let browser = env::var("BROWSER").unwrap_or_default();
    let words: Vec<_> = match browser.trim() {
        "" if cfg!(target_os = "macos") => vec!["open"],
        "" if cfg!(windows) => vec!["rundll32", "url.dll,FileProtocolHandler"],
        "" if has_display => vec!["xdg-open"],
        path if std::path::Path::new(path).is_file() => vec![path],
        command => command.split_whitespace().collect(),
    };
    let Some((program, arguments)) = words.split_first() else { return false };
    let mut command = Command::new(program);
    command.args(arguments.iter().filter(|&&word| word != "%s")).arg(url);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|it| it.success())
}
