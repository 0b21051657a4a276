//! A WebAssembly module that uses the recorder. `scripts/check-portability wasm` links and runs it.

#[aftertrace::traced(args(n), slow = "1ms")]
fn double(n: u32) -> u32 {
    let _scope = aftertrace::scope!("doubling");
    aftertrace::event!("working", n);
    2 * n
}

#[unsafe(no_mangle)]
pub extern "C" fn run(n: u32) -> u32 {
    aftertrace::init();
    aftertrace::try_init().unwrap();
    let doubled = double(n);
    aftertrace::set_filter("debug").unwrap();
    aftertrace::flush().unwrap();
    assert_eq!(aftertrace::dump("nothing is recording").unwrap(), None);
    aftertrace::shutdown().unwrap();
    doubled
}
