//! The same code with the plain locks and with the wrapped ones.

use std::time::Duration;

use crate::{records_with, start};

macro_rules! std_tests {
    ($module:ident, $($sync:ident)::+) => {
        mod $module {
            use std::panic::catch_unwind;
            use std::time::Duration;

            use $($sync)::+::{Arc, Condvar, Mutex, RwLock, TryLockError};

            #[test]
            fn a_panic_poisons_a_writers_lock_only() {
                static MUTEX: Mutex<u32> = Mutex::new(1);
                static WRITTEN: RwLock<u32> = RwLock::new(2);
                static READ: RwLock<u32> = RwLock::new(3);
                crate::start();
                let fail = || {
                    let _guards = (MUTEX.lock(), WRITTEN.write(), READ.read());
                    std::panic::resume_unwind(Box::new(()))
                };
                assert!(catch_unwind(fail).is_err());
                assert_eq!([MUTEX.is_poisoned(), WRITTEN.is_poisoned(), READ.is_poisoned()], [true, true, false]);
                assert!(matches!(MUTEX.try_lock(), Err(TryLockError::Poisoned(_))));
                assert_eq!((*MUTEX.lock().unwrap_err().into_inner(), *WRITTEN.read().unwrap_err().into_inner()), (1, 2));
                MUTEX.clear_poison();
                let _held = MUTEX.lock().unwrap();
                assert!(matches!(MUTEX.try_lock(), Err(TryLockError::WouldBlock)));
            }

            #[test]
            fn unsized_values_conditions_and_text() {
                crate::start();
                let (numbers, changed): (Arc<Mutex<[u32; 2]>>, _) = (Arc::new(Mutex::new([0, 0])), Condvar::new());
                std::thread::scope(|scope| {
                    let waiting = numbers.lock().unwrap();
                    scope.spawn(|| {
                        numbers.lock().unwrap()[1] = 5;
                        changed.notify_one();
                    });
                    let woken = changed.wait_while(waiting, |it| it[1] == 0).unwrap();
                    assert!(changed.wait_timeout_while(woken, Duration::ZERO, |_| true).unwrap().1.timed_out());
                });
                let numbers: Arc<Mutex<[u32]>> = numbers;
                assert_eq!(format!("{numbers:?}"), "Mutex { data: [0, 5], poisoned: false, .. }");
            }
        }
    };
}

std_tests!(plain, std::sync);
std_tests!(wrapped, aftertrace::sync);

macro_rules! parking_lot_tests {
    ($module:ident, $($sync:ident)::+) => {
        mod $module {
            use std::time::Duration;

            use $($sync)::+::{Condvar, Mutex, MutexGuard, RwLock, RwLockUpgradableReadGuard, RwLockWriteGuard};

            #[test]
            fn guards_map_upgrade_and_time_out() {
                static PAIR: Mutex<(u32, u32)> = Mutex::new((0, 0));
                crate::start();
                let (lock, changed) = (RwLock::new(1), Condvar::new());
                let mut writing = RwLockUpgradableReadGuard::upgrade(lock.upgradable_read());
                *writing += 1;
                let reading = RwLockWriteGuard::downgrade(writing);
                assert!(lock.try_write_for(Duration::from_millis(1)).is_none() && *lock.read() == 2 && *reading == 2);
                std::thread::scope(|scope| {
                    let mut waiting = PAIR.lock();
                    scope.spawn(|| {
                        *MutexGuard::map(PAIR.lock(), |pair| &mut pair.1) = 5;
                        changed.notify_all();
                    });
                    changed.wait_while(&mut waiting, |pair| pair.1 == 0);
                    assert!(PAIR.is_locked() && PAIR.try_lock().is_none());
                    MutexGuard::unlocked(&mut waiting, || assert_eq!(*PAIR.lock(), (0, 5)));
                });
            }
        }
    };
}

parking_lot_tests!(plain_parking_lot, parking_lot);
parking_lot_tests!(wrapped_parking_lot, aftertrace::sync::parking_lot);

#[test]
fn only_a_wait_is_recorded_and_it_names_the_holder() {
    struct Cart;

    start();
    let (lock, waits) = (aftertrace::sync::Mutex::new(Cart), || records_with("::Cart>"));
    let (held, line) = (lock.lock().unwrap(), line!());
    assert_eq!(waits(), [""; 0]);
    std::thread::scope(|scope| {
        scope.spawn(|| drop(lock.lock()));
        while waits().is_empty() {
            std::thread::sleep(Duration::from_millis(5));
        }
        drop(held);
    });
    let [enter, exit] = &waits()[..] else { panic!("{:?}", waits()) };
    assert!(enter.starts_with("enter wait for Mutex<") && enter.contains(&format!("locks.rs:{line}")), "{enter}");
    assert!(exit.starts_with("exit"), "{exit}");
}
