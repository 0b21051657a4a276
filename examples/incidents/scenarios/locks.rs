//! Deadlocks, and locks that are held for too long.

use std::sync::Barrier;
use std::thread::sleep;

use aftertrace::sync::{Mutex, parking_lot};
use aftertrace::traced;

use super::shop::{self, CALM, millis};

struct Stock(u64);
struct Ledger(u64);

static STOCK: Mutex<Stock> = Mutex::new(Stock(0));
static LEDGER: Mutex<Ledger> = Mutex::new(Ledger(0));
static PRICES: parking_lot::RwLock<u64> = parking_lot::RwLock::new(0);
static PLAIN_STOCK: std::sync::Mutex<Stock> = std::sync::Mutex::new(Stock(0));
static PLAIN_LEDGER: std::sync::Mutex<Ledger> = std::sync::Mutex::new(Ledger(0));
/// Makes certain the unlucky timing that a deadlock needs.
static BOTH_HOLD_ONE: Barrier = Barrier::new(2);

pub fn deadlock() {
    #[traced(args)]
    fn sell(order: u64) {
        let mut stock = STOCK.lock().unwrap();
        BOTH_HOLD_ONE.wait();
        stock.0 += LEDGER.lock().unwrap().0;
    }

    #[traced(args)]
    fn refund(order: u64) {
        let mut ledger = LEDGER.lock().unwrap();
        BOTH_HOLD_ONE.wait();
        ledger.0 += STOCK.lock().unwrap().0;
    }

    shop::open(2, drop);
    shop::thread("till", || sell(17));
    shop::thread("returns", || refund(9));
}

pub fn deadlock_parking_lot() {
    #[tracing::instrument]
    fn discount() {
        let price = PRICES.read();
        *PRICES.write() = *price / 2;
    }

    shop::open(2, drop);
    shop::thread("pricing", discount);
}

pub fn deadlock_plain() {
    #[inline(never)]
    fn sell() {
        let mut stock = PLAIN_STOCK.lock().unwrap();
        BOTH_HOLD_ONE.wait();
        stock.0 += PLAIN_LEDGER.lock().unwrap().0;
    }

    #[inline(never)]
    fn refund() {
        let mut ledger = PLAIN_LEDGER.lock().unwrap();
        BOTH_HOLD_ONE.wait();
        ledger.0 += PLAIN_STOCK.lock().unwrap().0;
    }

    shop::open(2, drop);
    shop::thread("till", sell);
    shop::thread("returns", refund);
}

#[traced]
fn reserve(_id: u64) {
    STOCK.lock().unwrap().0 += 1;
}

pub fn long_hold() {
    #[traced(args)]
    fn recount(shelf: u64) {
        let mut stock = STOCK.lock().unwrap();
        sleep(millis(600));
        stock.0 = shelf;
    }

    shop::open(2, reserve);
    shop::thread("inventory", || {
        sleep(CALM);
        recount(12);
    });
}

pub fn long_hold_plain() {
    #[inline(never)]
    fn recount() {
        let mut stock = PLAIN_STOCK.lock().unwrap();
        sleep(millis(700));
        stock.0 = 0;
    }

    shop::open(2, |_| PLAIN_STOCK.lock().unwrap().0 += 1);
    shop::thread("inventory", || {
        sleep(CALM);
        recount();
    });
}

/// The holder is not traced, and never lets go.
pub fn stuck_holder() {
    #[inline(never)]
    fn ask_supplier() {
        let (mut reply, _supplier) = std::io::pipe().expect("a pipe");
        let mut stock = STOCK.lock().unwrap();
        stock.0 += std::io::Read::read(&mut reply, &mut [0]).unwrap_or(0) as u64;
    }

    shop::open(2, reserve);
    shop::thread("orders", || {
        sleep(CALM);
        ask_supplier();
    });
}
