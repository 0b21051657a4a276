//! The manual names only source files that exist.

use std::fs;
use std::path::Path;

#[test]
fn the_paths_in_the_pages_about_the_code_exist() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for page in ["architecture.md", "code-tour.md", "development.md"] {
        let text = fs::read_to_string(root.join("docs").join(page)).unwrap();
        let quoted = text.split('`').skip(1).step_by(2);
        let paths: Vec<_> =
            quoted.filter(|it| (it.contains("src/") || it.contains("tests/")) && !it.contains(' ')).collect();
        // A packaged crate has only its own folders.
        let is_packaged = |path: &&&str| path.split('/').next().is_some_and(|top| root.join(top).exists());
        let missing: Vec<_> = paths.iter().filter(is_packaged).filter(|path| !root.join(path).exists()).collect();
        assert!(!paths.is_empty() && missing.is_empty(), "{page} names {missing:?}");
    }
}
