use aftertrace::traced;

#[traced]
fn plain() {
    let _: u8 = "text";
}

#[traced(ret)]
fn reported() {
    let _: u8 = "text";
}

#[traced]
async fn later() {
    let _: u8 = "text";
}

fn main() {}
