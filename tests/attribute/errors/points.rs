use aftertrace::{event, scope};

fn main() {
    event!(size = 1);
    event!("name", size = 1, size = 2);
    event!("name", 1 + 1);
    let _scope = scope!("name", level = "loud");
}
