//! The scenarios, by name. Each starts its threads and tasks, and returns.

mod healthy;
mod locks;
mod resources;
mod shop;
mod tasks;

pub type Scenario = fn();

pub const ALL: &[(&str, Scenario)] = &[
    ("deadlock", locks::deadlock),
    ("deadlock-parking-lot", locks::deadlock_parking_lot),
    ("deadlock-plain", locks::deadlock_plain),
    ("long-hold", locks::long_hold),
    ("long-hold-plain", locks::long_hold_plain),
    ("stuck-holder", locks::stuck_holder),
    ("blocking-call", tasks::blocking_call),
    ("blocking-call-untraced", tasks::blocking_call_untraced),
    ("blocking-call-smol", tasks::blocking_call_smol),
    ("long-computation", tasks::long_computation),
    ("lost-waker", tasks::lost_waker),
    ("forgotten-future", tasks::forgotten_future),
    ("too-many-threads", resources::too_many_threads),
    ("memory-leak", resources::memory_leak),
    ("huge-allocation", resources::huge_allocation),
    ("descriptor-leak", resources::descriptor_leak),
    ("errors", resources::errors),
    ("idle", healthy::idle),
    ("busy", healthy::busy),
    ("batch", healthy::batch),
    ("warm-cache", healthy::warm_cache),
    ("parked-pool", healthy::parked_pool),
    ("connections", healthy::connections),
    ("allowed-blocking", healthy::allowed_blocking),
];

pub fn named(name: &str) -> Option<Scenario> {
    ALL.iter().find(|(own, _)| *own == name).map(|&(_, scenario)| scenario)
}

pub fn run(scenario: Scenario, on_start: fn()) -> ! {
    aftertrace::init();
    tracing::subscriber::set_global_default(aftertrace::subscriber()).expect("it is the first subscriber");
    scenario();
    on_start();
    loop {
        std::thread::park();
    }
}
