//! `AFTERTRACE_REDACT`: a secret is in no byte that the recorder writes. Run it with `--release` too, since only that
//! build writes values straight into the ring.

use std::collections::BTreeMap;
use std::pin::pin;
use std::task::{Context, Waker};

use aftertrace::{Builder, Value, event, scope, traced};

use crate::subjects::{Named, Sandbox, named, read, say_ready, stay};

pub const SUBJECTS: &[Named] = named![handles_secrets];
pub const TESTS: &[Named] = named![
    no_byte_of_any_file_has_a_redacted_value,
    without_patterns_the_search_finds_the_secrets,
    a_list_that_does_not_parse_redacts_every_value,
];

/// It fills one word, so it would be whole in any file that is not compressed.
const SECRET: &str = "hunter22";
const PIN: u64 = u64::from_le_bytes(*b"PIN123\0\0");
const NAMES: &str = "password,*token,pin,card.number,return,error,message,4111";

#[derive(Value)]
struct Card {
    number: &'static str,
}

#[derive(Value)]
struct User {
    name: &'static str,
    password: Option<&'static str>,
    card: Card,
    seat: Card,
}

#[derive(Value)]
enum Request {
    Login(Vec<User>),
    Refresh { access_token: &'static str },
}

#[traced(args(user, password, pin))]
fn login(user: u32, password: &str, pin: u64) {}

#[traced(ret)]
fn issue() -> &'static str {
    SECRET
}

#[traced(args(id), err)]
fn reject(id: u32) -> Result<(), &'static str> {
    Err(SECRET)
}

#[traced(args(password), ret)]
async fn fetch(password: &str) -> String {
    password.to_owned()
}

#[traced(ret)]
async fn fetch_default() -> &'static str {
    SECRET
}

#[traced(args(pin))]
fn deferred(pin: u64) -> impl Future<Output = ()> {
    std::future::ready(())
}

fn poll(future: impl Future) {
    assert!(pin!(future).poll(&mut Context::from_waker(Waker::noop())).is_ready());
}

fn handle_once() {
    login(7, SECRET, PIN);
    issue();
    reject(8).unwrap_err();
    poll(fetch(SECRET));
    poll(fetch_default());
    poll(deferred(PIN));
    drop(scope!("check", db.Password = SECRET));
    event!("plain", pin = PIN, tries = 2u32);
    event!("kept", level = "error", password = %SECRET);
    let user =
        User { name: "ada", password: Some(SECRET), card: Card { number: SECRET }, seat: Card { number: "12A" } };
    event!("nested", first = Request::Login(vec![user]), second = Request::Refresh { access_token: SECRET });
    event!("map", headers = BTreeMap::from([("accept", "text"), ("x-token", SECRET)]));
    event!("numbered", cards = BTreeMap::from([("4111", SECRET)]));
    tracing::warn!(name: "logged", pin = PIN, token = ?SECRET, tries = 3);
    let span = tracing::info_span!("request", password = SECRET, token = tracing::field::Empty, id = 9);
    span.record("token", SECRET);
    tracing::info!(name: "child", parent: &span, password = SECRET);
    // It stays open, and so reaches the open table.
    std::mem::forget(span);
}

fn handles_secrets() {
    let builder = Builder::new().keep(std::time::Duration::from_nanos(1));
    std::env::var("IN_CODE").iter().flat_map(|names| names.split(',')).fold(builder, Builder::redact).init();
    tracing::subscriber::set_global_default(aftertrace::subscriber()).unwrap();
    // The first round registers the sites, and the later ones could take the fast paths and fill several chunks.
    (0..50).for_each(|_| handle_once());
    aftertrace::dump(SECRET).unwrap();
    aftertrace::flush().unwrap();
    say_ready();
    stay();
}

/// What the subject leaves: how many of its files have a secret, and the dump's records.
fn leaks(setting: (&str, &str)) -> (usize, Vec<String>) {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("out")).unwrap();
    let outputs = ("AFTERTRACE_OUT", "out/a.aftertrace,out/a.json");
    drop(sandbox.start("handles_secrets", &[setting, outputs, ("AFTERTRACE_MEMORY", "2MiB")]));
    let files = ["live", "dumps", "out"].map(|folder| sandbox.files(folder)).concat();
    let secrets = [SECRET.to_owned(), "PIN123".to_owned(), PIN.to_string()];
    let has_secret = |file: &&std::path::PathBuf| {
        let mut text = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        if !file.ends_with("a.json") {
            text += &read(file).lines().concat();
        }
        secrets.iter().any(|secret| text.contains(secret))
    };
    (files.iter().filter(has_secret).count(), sandbox.only_trace("dumps").lines())
}

fn no_byte_of_any_file_has_a_redacted_value() {
    for setting in ["AFTERTRACE_REDACT", "IN_CODE"] {
        let (leaks, lines) = leaks((setting, NAMES));
        assert_eq!(leaks, 0, "{setting}");
        for expected in [
            "login(user=7, password=<redacted>, pin=<redacted>)",
            "issue(return=<redacted>)",
            "reject(error=<redacted>)",
            "fetch(password=<redacted>)",
            "fetch_default(return=<redacted>)",
            "deferred(pin=<redacted>)",
            "check(db.Password=<redacted>)",
            "plain(pin=<redacted>, tries=2)",
            r#"name: "ada", password: <redacted>, card: Card { number: <redacted> }, seat: Card { number: "12A" }"#,
            "access_token: <redacted>",
            r#"[("accept", "text"), ("x-token", <redacted>)]"#,
            "logged(pin=<redacted>, token=<redacted>, tries=3)",
            "request(password=<redacted>, id=9)",
            "request(token=<redacted>)",
            "child(password=<redacted>)",
        ] {
            assert_eq!(
                lines.iter().filter(|line| line.contains(expected)).count(),
                50,
                "{expected}: {:#?}",
                &lines[..30]
            );
        }
    }
}

fn without_patterns_the_search_finds_the_secrets() {
    assert_eq!(leaks(("AFTERTRACE_REDACT", "")).0, 4);
}

fn a_list_that_does_not_parse_redacts_every_value() {
    let (leaks, lines) = leaks(("AFTERTRACE_REDACT", "password;token"));
    assert!(leaks == 0 && lines.iter().any(|line| line.contains("plain(pin=<redacted>, tries=<redacted>)")));
}
