//! A build script that links a member of the workspace.

fn main() {
    println!("cargo::rustc-env=BUILT={}", plain::count_to(2));
}
