//! Compiles `xray.c` with clang, and links it and XRay's runtime into the `xray` contender.

use std::path::PathBuf;
use std::process::Command;

const SOURCE: &str = "src/bin/xray.c";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(xray)");
    println!("cargo::rerun-if-changed={SOURCE}");
    println!("cargo::rerun-if-env-changed=CLANG");
    match objects(&std::env::var("CLANG").unwrap_or_else(|_| "clang-19".to_owned())) {
        Ok(objects) => {
            println!("cargo::rustc-cfg=xray");
            // Nothing names the runtime's start-up code, or the table of patch points.
            let before = ["-Wl,-z,nostart-stop-gc", "-Wl,--whole-archive"].map(String::from);
            let after = ["-Wl,--no-whole-archive", "-lc"].map(String::from);
            for argument in before.into_iter().chain(objects).chain(after) {
                println!("cargo::rustc-link-arg-bin=xray={argument}");
            }
        }
        Err(problem) => {
            println!("cargo::warning=XRay is left out: {problem}");
            println!("cargo::rustc-env=XRAY_MISSING={problem}");
            // A path that does not exist makes Cargo try again at each build.
            println!("cargo::rerun-if-changed=no-xray");
        }
    }
}

fn objects(clang: &str) -> Result<Vec<String>, String> {
    let run = |arguments: &[&str]| match Command::new(clang).args(arguments).output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
        Ok(output) => Err(format!("{clang}: {}", String::from_utf8_lossy(&output.stderr).replace('\n', " "))),
        Err(error) => Err(format!("cannot run {clang}: {error}")),
    };
    let object = format!("{}/xray.o", std::env::var("OUT_DIR").expect("Cargo sets it"));
    run(&["-O2", "-fPIC", "-fxray-instrument", "-c", SOURCE, "-o", &object])?;
    let library = |name: &str| {
        // Distributions differ in whether the name has the architecture.
        let found = ["-x86_64", ""].iter().find_map(|suffix| {
            let path = run(&[&format!("-print-file-name=libclang_rt.{name}{suffix}.a")]).ok()?;
            PathBuf::from(&path).is_file().then_some(path)
        });
        found.ok_or_else(|| format!("{clang} has no libclang_rt.{name}"))
    };
    Ok(vec![object, library("xray")?, library("xray-fdr")?])
}
