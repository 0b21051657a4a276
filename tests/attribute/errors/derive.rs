use aftertrace::Value;

#[derive(Value)]
union Either {
    number: u8,
}

#[derive(Value)]
enum Key {
    #[value(skip)]
    Secret(String),
}

#[derive(Value)]
struct Misspelt(#[value(skipp)] String);

#[derive(Value)]
#[value(flags(A = 1))]
struct TwoFields(u8, u8);

fn main() {}
