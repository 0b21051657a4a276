#[aftertrace::traced(ret)]
#[nesting::nest]
pub fn reported(n: u8) -> u8 {
    let doubled = n * 2;
    doubled + 1
}

#[aftertrace::traced]
#[nesting::nest]
pub async fn later(n: u8) -> u8 {
    let doubled = n * 2;
    doubled + 1
}
