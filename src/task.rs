//! Recording any future as a task.
#![forbid(unsafe_code)]

use std::panic::Location;

use aftertrace_core::trace::SiteKind;

use crate::__private::{Begin, Omit, trace_future};
use crate::capture::{Meta, Span, site_at};

/// Records `future` as a span named `name`, from its first poll to its end, with its polls and who woke it.
///
/// It is for futures that [`traced`](crate::traced) does not reach: an async block, or one that a library gives. Its
/// target for the filter is `aftertrace::task`, at level `info`.
///
/// ```
/// # async fn flush() {}
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// tokio::spawn(aftertrace::task("flush", async { flush().await }));
/// # });
/// ```
#[track_caller]
pub fn task<F: IntoFuture>(name: &'static str, future: F) -> impl Future<Output = F::Output> {
    trace_future::<Omit, _, _>(NamedTask { name, place: Location::caller() }, future.into_future())
}

struct NamedTask {
    name: &'static str,
    place: &'static Location<'static>,
}

impl Begin for NamedTask {
    // Inlining keeps the fast path out of this crate; see `OwnScope`.
    #[inline]
    fn begin(&self, span: &mut Span) {
        static TASK: Meta<'static> = Meta { kind: SiteKind::Async, target: "aftertrace::task", ..Meta::BLANK };
        if let Some(site) = site_at(&TASK, Some(self.place), self.name, format_args!("{}", self.name)) {
            span.begin(site);
        }
    }
}
