//! Keeps the generated parts of the manual equal to the code that they describe.

use std::sync::{Mutex, PoisonError};

const REWRITE: &str = "PENSTOCK_REWRITE_DOCS";

/// Checks or rewrites what `docs/<page>` has between `<!-- generated: <name> -->` and `<!-- end -->`.
#[track_caller]
pub fn check_section(page: &str, name: &str, expected: &str) {
    // Tests run side by side, and two may rewrite one page.
    static PAGES: Mutex<()> = Mutex::new(());
    let _turn = PAGES.lock().unwrap_or_else(PoisonError::into_inner);

    let (path, opening) =
        (format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR")), format!("<!-- generated: {name} -->\n"));
    let text = std::fs::read_to_string(&path).unwrap();
    let parts = text.split_once(&opening).and_then(|(before, rest)| Some((before, rest.split_once("<!-- end -->")?.1)));
    let (before, after) = parts.unwrap_or_else(|| panic!("docs/{page} has lost the marks around {name:?}"));
    let current = format!("{before}{opening}\n{expected}\n<!-- end -->{after}");
    if std::env::var_os(REWRITE).is_some() {
        std::fs::write(&path, current).unwrap();
    } else {
        assert!(
            text == current,
            "docs/{page} is stale at {name:?}; run `{REWRITE}=1 cargo test -p penstock --lib manual`"
        );
    }
}

pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: String = rows.into_iter().map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    format!("| {} |\n|{}\n{rows}", headings.join(" | "), "---|".repeat(headings.len()))
}
