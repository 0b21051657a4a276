//! Plain functions that return a future, and `async_trait`.

use std::cell::Cell;
use std::future::ready;
use std::pin::Pin;
use std::time::Duration;

use aftertrace::trace::Kind;
use aftertrace::traced;
use async_trait::async_trait;

use crate::recording::capture;
use crate::support::{lines, pause, run, spans};

#[traced(args(label), ret)]
fn boxed(counter: &Cell<u8>, label: &str) -> Pin<Box<dyn Future<Output = u8> + Send>> {
    counter.set(counter.get() + 1);
    Box::pin(async {
        pause().await;
        7
    })
}

#[test]
fn the_function_runs_at_the_call_and_its_future_is_traced() {
    let (counter, mut future) = (Cell::new(0), None);
    assert_eq!(lines(|| future = Some(boxed(&counter, &String::from("gone")))), [""; 0]);
    assert_eq!(counter.get(), 1);
    let expected = [r#"begin boxed(label="gone")"#, "end boxed(return=7)"];
    assert_eq!(spans(|| assert_eq!(run(future.unwrap()), 7)), expected);
}

#[traced(args(text), err)]
fn ends_in_async(text: String) -> impl Future<Output = Result<u8, std::num::ParseIntError>> + Send {
    let text = text.trim().to_owned();
    async move { text.parse() }
}

#[traced(args, ret)]
fn made_elsewhere(early: bool) -> impl Future<Output = u8> + Unpin {
    if early {
        return ready(1);
    }
    ready(2)
}

#[traced]
fn with_another_bound() -> impl Future<Output = ()> + Clone {
    ready(())
}

#[test]
fn impl_future_is_traced_as_async_when_a_wrapper_meets_its_bounds() {
    let recorded = spans(|| {
        run(ends_in_async(" ".into())).unwrap_err();
        run(made_elsewhere(true));
        run(with_another_bound().clone());
    });
    let expected = [
        r#"begin ends_in_async(text=" ")"#,
        "end ends_in_async(error=cannot parse integer from empty string)",
        "begin made_elsewhere(early=true)",
        "end made_elsewhere(return=1)",
        "enter with_another_bound",
        "exit with_another_bound",
    ];
    assert_eq!(recorded, expected);
}

#[test]
fn a_saved_argument_is_cut_to_the_room_in_the_future() {
    let recorded = spans(|| drop(run(ends_in_async("9".repeat(200)))));
    assert_eq!(recorded[0], format!("begin ends_in_async(text=\"{}\"…)", "9".repeat(120)));
}

#[async_trait]
trait Store {
    async fn nap(&self, time: Duration);

    #[traced(args, ret)]
    async fn add(&self, (a, b): (u8, u8), _: u8, mut c: u8) -> u8 {
        c += a + b;
        c
    }
}

struct Disk {
    id: u8,
}

#[async_trait]
impl Store for Disk {
    #[traced(args(self.id, time))]
    async fn nap(&self, time: Duration) {
        tokio::time::sleep(time).await;
    }
}

#[test]
fn an_async_trait_method_is_one_span_that_includes_its_waiting() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let trace = capture(|| runtime.block_on((&Disk { id: 2 } as &dyn Store).nap(Duration::from_millis(10))));
    let is_edge = |kind| matches!(kind, Kind::Begin { .. } | Kind::End { .. } | Kind::Enter { .. });
    let edges: Vec<_> = trace.records.iter().filter(|record| is_edge(record.kind)).collect();
    let [begin, end] = edges[..] else { panic!("{:?}", trace.lines()) };
    assert!(trace.describe(begin).ends_with("Store>::nap(self.id=2, time=10ms)"));
    assert!(end.time.0 - begin.time.0 >= 10_000_000);
}

#[test]
fn async_trait_keeps_the_names_of_patterns() {
    let recorded = spans(|| assert_eq!(run(Disk { id: 0 }.add((1, 2), 0, 3)), 6));
    assert_eq!(recorded, ["begin Store::add(a=1, b=2, c=3)", "end Store::add(return=6)"]);
}

#[async_trait]
trait Load {
    async fn load(&self, key: &str) -> Result<u8, String>;
}

struct Above;
struct Below;

#[traced(args, err)]
#[async_trait]
impl Load for Above {
    async fn load(&self, key: &str) -> Result<u8, String> {
        Err(key.to_uppercase())
    }
}

#[async_trait]
#[traced(args, err)]
impl Load for Below {
    async fn load(&self, key: &str) -> Result<u8, String> {
        Err(key.to_uppercase())
    }
}

#[test]
fn the_two_attributes_go_on_a_block_in_either_order() {
    for (loader, name) in [(&Above as &dyn Load, "<Above as Load>::load"), (&Below, "<Below as Load>::load")] {
        let recorded = spans(|| drop(run(loader.load("k"))));
        assert_eq!(recorded, [format!("begin {name}(key=\"k\")"), format!("end {name}(error=K)")]);
    }
}
