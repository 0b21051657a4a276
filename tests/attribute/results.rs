//! `ret` and `err`.

use std::error::Error;
use std::fmt::Display;
use std::num::ParseIntError;

use aftertrace::traced;

use crate::support::{lines, run, spans};

macro_rules! bail {
    ($message:literal) => {
        return Err($message.into())
    };
}

fn up_to(text: &str) -> impl Iterator<Item = u8> + use<> {
    0..text.len() as u8
}

#[traced(err)]
fn count(text: &str) -> Result<impl Iterator<Item = u8> + use<>, Box<dyn Error>> {
    match text.parse::<u8>()? {
        0 => return Err("zero".into()),
        1 => bail!("one"),
        _ => {}
    }
    Ok(up_to(text))
}

#[traced(err)]
async fn count_later(text: &str) -> Result<impl Iterator<Item = u8> + use<>, Box<dyn Error>> {
    match text.parse::<u8>()? {
        0 => return Err("zero".into()),
        1 => bail!("one"),
        _ => {}
    }
    Ok(up_to(text))
}

#[test]
fn an_error_is_recorded_however_it_leaves() {
    let cases =
        [("x", "(error=invalid digit found in string)"), ("0", "(error=zero)"), ("1", "(error=one)"), ("22", "")];
    for (text, fields) in cases {
        let expected = fields.is_empty().then_some(2);
        let recorded = lines(|| assert_eq!(count(text).ok().map(Iterator::count), expected));
        assert_eq!(recorded, ["enter count".to_owned(), format!("exit count{fields}")]);
        let recorded = spans(|| assert_eq!(run(count_later(text)).ok().map(Iterator::count), expected));
        assert_eq!(recorded, ["begin count_later".to_owned(), format!("end count_later{fields}")]);
    }
}

#[traced(args, ret, err(Debug))]
fn split(text: &str) -> Result<u8, ParseIntError> {
    text.parse()
}

#[traced(ret)]
fn whole(good: bool) -> Result<u8, &'static str> {
    if good { Ok(1) } else { Err("no") }
}

#[test]
fn with_err_the_return_value_is_the_inside_of_ok() {
    assert_eq!(lines(|| drop(split("5"))), [r#"enter split(text="5")"#, "exit split(return=5)"]);
    assert_eq!(lines(|| drop(split("")))[1], "exit split(error=ParseIntError { kind: Empty })");
    assert_eq!(lines(|| assert!(whole(true).is_ok()))[1], "exit whole(return=Ok(1))");
    assert_eq!(lines(|| assert!(whole(false).is_err()))[1], r#"exit whole(return=Err("no"))"#);
}

struct Counter(Vec<u32>);

impl Counter {
    #[traced(ret)]
    fn first(&mut self) -> &mut u32 {
        &mut self.0[0]
    }

    #[traced(ret(Debug))]
    fn with(mut self, mut more: u32) -> Vec<u32> {
        more += 1;
        self.0.push(more);
        self.0
    }
}

#[traced(ret(Display))]
fn boxed(early: bool) -> Box<dyn Display> {
    if early {
        return Box::new(1);
    }
    Box::new("late")
}

#[traced(ret(Display))]
async fn boxed_later(early: bool) -> Box<dyn Display> {
    if early {
        return Box::new(1);
    }
    Box::new("late")
}

#[test]
fn borrows_and_coercions_work_as_without_the_attribute() {
    let recorded = spans(|| {
        let mut counter = Counter(vec![1]);
        *counter.first() += 1;
        counter.with(6);
        boxed(true);
        run(boxed_later(false));
    });
    let exits: Vec<_> = recorded.iter().skip(1).step_by(2).collect();
    let expected = [
        "exit Counter::first(return=1)",
        "exit Counter::with(return=[2, 7])",
        "exit boxed(return=1)",
        "end boxed_later(return=late)",
    ];
    assert_eq!(exits, expected);
}
