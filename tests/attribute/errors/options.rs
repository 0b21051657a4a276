use aftertrace::traced;

#[traced(fields(id))]
fn unknown() {}

#[traced(ret, ret)]
fn twice() {}

#[traced(level = "loud")]
fn level() {}

#[traced(slow = 50)]
fn not_a_string() {}

#[traced(crate = 1)]
fn not_a_path() {}

#[traced(untimed, slow = "1s")]
fn untimed_and_slow() {}

#[traced(skip, ret)]
fn skipped() {}

#[traced(ret(Json))]
fn style() {}

#[traced(args(text.len()))]
fn unnamed(_text: &str) {}

#[traced(args, err)]
fn taken(error: u8) -> Result<(), u8> {
    Err(error)
}

fn main() {}
