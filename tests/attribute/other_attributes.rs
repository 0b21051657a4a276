//! An attribute macro below `#[traced]` sees the user's parameters.

use aftertrace::traced;
use tracing::instrument;

use crate::support::{run, spans};

struct Secret;

#[traced]
#[instrument(name = "inner", skip(password), fields(doubled = user * 2))]
async fn named(mut user: u8, password: Secret) -> u8 {
    let Secret = password;
    user += 1;
    user
}

#[traced(ret)]
#[instrument(name = "inner", skip(password))]
fn reported(user: u8, password: Secret) -> u8 {
    let Secret = password;
    user
}

#[traced(args(low))]
#[instrument(name = "inner", skip(high))]
async fn destructured((low, high): (u8, u8), _: Secret) -> u8 {
    low + high
}

#[test]
fn instrument_records_and_skips_parameters_by_their_names() {
    let recorded = spans(|| {
        let _default = tracing::subscriber::set_default(aftertrace::subscriber());
        assert_eq!([run(named(7, Secret)), reported(7, Secret), run(destructured((1, 2), Secret))], [8, 7, 3]);
    });
    let openings: Vec<_> =
        recorded.iter().filter(|line| line.starts_with("begin") || line.starts_with("enter")).collect();
    let expected = [
        "begin inner(user=7, doubled=14)",
        "begin named",
        "begin inner(user=7)",
        "enter reported",
        "begin destructured(low=1)",
        "begin inner(low=1)",
    ];
    assert_eq!(openings, expected);
}
