//! The attribute on impl blocks, traits and modules.

use aftertrace::trace::Level;
use aftertrace::traced;

use crate::support::{lines, run, sites, spans};

struct Cart;

#[traced(args, ret, err, level = "debug")]
impl Cart {
    const SIZE: u8 = Cart::size();

    const fn size() -> u8 {
        3
    }

    fn add(&self, item: u8) -> u8 {
        item + Self::SIZE
    }

    async fn pay(&self, cents: u8) -> std::io::Result<()> {
        Err(std::io::Error::other("declined"))
    }

    fn nothing(&self) {}

    #[track_caller]
    fn located(&self) -> u32 {
        std::panic::Location::caller().line()
    }

    #[traced(skip)]
    fn skipped(&self) {}

    #[cfg_attr(test, aftertrace::traced(skip))]
    fn skipped_in_tests(&self) {}

    #[traced(name = "log in")]
    fn log_in(&self, _password: &str) {}
}

#[test]
fn a_blocks_options_apply_wherever_they_can() {
    let recorded = spans(|| {
        Cart.add(Cart::size());
        run(Cart.pay(5)).unwrap_err();
        Cart.nothing();
        assert_eq!(Cart.located(), line!());
    });
    let expected = [
        "enter Cart::add(item=3)",
        "exit Cart::add(return=6)",
        "begin Cart::pay(cents=5)",
        "end Cart::pay(error=declined)",
        "enter Cart::nothing",
        "exit Cart::nothing",
        "enter Cart::located",
        "exit Cart::located",
    ];
    assert_eq!(recorded, expected);
}

#[test]
fn skip_leaves_a_function_out() {
    assert_eq!(lines(|| [Cart::skipped, Cart::skipped_in_tests].iter().for_each(|call| call(&Cart))), [""; 0]);
}

#[test]
fn a_functions_own_options_replace_all_but_the_level() {
    assert_eq!(lines(|| Cart.log_in("secret")), ["enter log in", "exit log in"]);
    assert_eq!(sites(|| Cart.log_in("secret"))[0].level, Level::Debug);
}

#[traced(level = "trace")]
mod shop {
    #![allow(clippy::unused_unit)]

    pub const OPEN_LINE: u32 = line!() + 1;
    pub fn open() -> () {
        fn helper() {}
        helper();
        <Till as Count>::count();
        Till::total();
        back::room();
        cellar::hidden();
    }

    struct Till;

    trait Count {
        fn count();
        fn total() {}
    }

    impl Count for Till {
        fn count() {}
    }

    #[aftertrace::traced(untimed)]
    mod back {
        pub fn room() {}
    }

    #[aftertrace::traced(skip)]
    mod cellar {
        pub fn hidden() {}
    }
}

#[test]
fn a_module_is_traced_all_the_way_down() {
    let entries: Vec<_> = lines(shop::open).into_iter().filter(|line| line.starts_with("enter")).collect();
    let expected = [
        "enter shop::open",
        "enter <shop::Till as shop::Count>::count",
        "enter shop::Count::total",
        "enter shop::back::room",
    ];
    assert_eq!(entries, expected);
    let sites = sites(shop::open);
    assert_eq!(sites[0].line, shop::OPEN_LINE);
    assert!(sites.iter().all(|site| site.level == Level::Trace && site.untimed == site.name.ends_with("room")));
}
