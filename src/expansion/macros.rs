//! `scope!`, `event!` and `gauge!`. The first two pass the crate's path and their input to the procedural macros.

/// Records the time until the returned guard is dropped, as a call inside the current one.
///
/// It takes a name, then fields as [`event!`](crate::event) does. The guard is not `Send`, so it cannot be held
/// across an await in a spawned task.
///
/// ```
/// # let shard = 7u64;
/// let _scope = aftertrace::scope!("load", shard, level = "debug");
/// ```
#[macro_export]
macro_rules! scope {
    ($($input:tt)*) => {
        $crate::__private::scope!($crate, $($input)*)
    };
}

/// Records that something happened.
///
/// It takes a constant name, then fields, which are evaluated only if the event is recorded.
///
/// | Field | Records |
/// |---|---|
/// | `size`, `size = a + b` | A [`Value`](crate::Value) |
/// | `?path`, `path = ?a.b()` | What `Debug` prints |
/// | `%error`, `error = %a.b()` | What `Display` prints |
/// | `http.status = 200`, `"any text" = 1` | The same, under other names |
/// | `level = "debug"` | No field: it sets the level, which is otherwise `info` |
///
/// ```
/// # let (key, error) = (Some(1), std::fmt::Error);
/// aftertrace::event!("cache miss", ?key, size = 3u64);
/// aftertrace::event!("retrying", level = "warn", %error);
/// ```
#[macro_export]
macro_rules! event {
    ($($input:tt)*) => {
        $crate::__private::event!($crate, $($input)*)
    };
}

/// Sets a number that the recorder samples ten times a second, and shows beside the process's vitals.
///
/// It takes a constant name of up to 96 bytes, and an integer or a float, which is evaluated only while the program
/// records. All uses of one name set the same gauge, and a process can have 62 gauges.
///
/// ```
/// # let queue = vec![1, 2, 3];
/// aftertrace::gauge!("queue depth", queue.len());
/// ```
#[macro_export]
macro_rules! gauge {
    ($name:expr, $value:expr $(,)?) => {
        if $crate::__private::Gauge::is_recorded() {
            $crate::__private::Gauge::set(&const { $crate::__private::Gauge::named($name) }, &$value);
        }
    };
}
