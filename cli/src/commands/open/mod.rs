//! `open`: the timeline in Perfetto's UI.

mod server;

use std::fs::File;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::{env, thread};

use aftertrace_formats::{Destination, Format, Output};
use anyhow::{Context, Result};
use server::{Server, UI_ORIGIN};

use crate::commands::convert::convert;
use crate::input::source::Source;
use crate::print::Screen;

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

enum News {
    Served(std::io::Result<()>),
    NoBrowser,
}

pub fn report(source: &Source<'_>, options: Options, json: bool, screen: Screen, out: &mut dyn Write) -> Result<()> {
    let server = Server::bind(options.port).with_context(|| {
        format!(
            "cannot listen on 127.0.0.1:{}; is another `aftertrace open` or a trace processor running?",
            options.port
        )
    })?;
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let path = folder.path().join("trace.pftrace");
    let converted =
        convert(source, &Output { format: Format::Perfetto, destination: Destination::Path(path.clone()) })?;
    let file = File::open(path).context("cannot read the converted trace")?;
    // The open file outlives its name, so Ctrl-C during the wait leaves nothing behind.
    drop(folder);
    let (port, trace_url) = (server.port, server.url());
    let url = format!("{UI_ORIGIN}/#!/?url={trace_url}");
    if json {
        writeln!(out, "{}", converted.json("open").text("url", &url).text("trace_url", &trace_url))?;
    } else {
        converted.summary.write_text(out, screen)?;
        converted.write_caveats(screen, out)?;
        writeln!(out, "\nServing the trace until a browser has fetched it, at\n{url}")?;
    }
    out.flush()?;
    let (sender, news) = mpsc::channel();
    let launcher = sender.clone();
    thread::spawn(move || sender.send(News::Served(server.serve_once(&file))));
    // Some browsers return only when they are closed.
    thread::spawn(move || (options.no_browser || !launch(&url)).then(|| launcher.send(News::NoBrowser)));
    for news in news {
        match news {
            News::Served(served) => return served.context("cannot serve the trace"),
            News::NoBrowser if json => {}
            News::NoBrowser => {
                writeln!(out, "\nNo browser was started. Open that address in one. From another machine, first:")?;
                writeln!(out, "  ssh -L {port}:127.0.0.1:{port} THIS_MACHINE")?;
                writeln!(out, "Or press Ctrl-C, and drop a converted file on {UI_ORIGIN}:")?;
                writeln!(out, "  aftertrace convert {} -o trace.pftrace", source.arguments)?;
                out.flush()?;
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
