//! LLVM's XRay runtime in flight-data-recorder mode, around the functions of `xray.c`, which the build script links in.

use anyhow::Result;
use peers::job::{Found, Job};
use peers::{contender, work};

#[cfg(xray)]
fn record(job: &Job) -> Result<peers::timing::Timing> {
    use std::ffi::{CString, c_char};

    use anyhow::ensure;
    use peers::job;
    use peers::timing::measure;

    unsafe extern "C" {
        fn start_recording(options: *const c_char) -> bool;
        safe fn save_recording() -> bool;
        safe fn call(id: u64) -> u64;
        fn call_with_arguments(id: u64, size: u64, key: *const u8, length: usize) -> u64;
    }

    const BUFFER_BYTES: usize = 16 << 10;
    let buffers = job::RING_BYTES / BUFFER_BYTES;
    // By default it leaves out calls under 5 µs, which is all of these.
    let options =
        CString::new(format!("func_duration_threshold_us=0:buffer_size={BUFFER_BYTES}:buffer_max={buffers}"))?;
    // SAFETY: the options are a C string.
    ensure!(unsafe { start_recording(options.as_ptr()) }, "XRay did not start");
    // SAFETY: the pointer and the length are those of a string.
    let with_key = |id, size, key: &str| unsafe { call_with_arguments(id, size, key.as_ptr(), key.len()) };
    let timing = match job.work {
        job::Work::Arguments => measure(job, work::with_arguments(with_key)),
        _ => measure(job, |id| call(id)),
    };
    ensure!(save_recording(), "XRay did not save its buffers");
    Ok(timing)
}

#[cfg(not(xray))]
fn record(_: &Job) -> Result<peers::timing::Timing> {
    anyhow::bail!("not built: {}", env!("XRAY_MISSING"))
}

fn read_back(_: &Job) -> Result<Found> {
    // Its name ends in random letters.
    let file = std::fs::read_dir(".")?.next().ok_or_else(|| anyhow::anyhow!("XRay wrote no file"))??;
    work::count_ends(&file.path())
}

fn main() -> Result<()> {
    contender::serve(record, read_back)
}
