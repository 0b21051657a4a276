//! A global subscriber whose stack of layers can be replaced.
//!
//! Scoped subscribers would not do: under one, `tracing` drops whatever a `Debug` impl emits while a layer formats it.

use std::any::TypeId;
use std::sync::{Arc, Once, RwLock};

use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::{Interest, NoSubscriber};
use tracing::{Event, Metadata, Subscriber, dispatcher};
use tracing_core::span::Current;

pub type AnySubscriber = Arc<dyn Subscriber + Send + Sync>;

/// Which of the stack's answers `tracing` may cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    Normal,
    LevelOnly,
    Nothing,
}

static INSTALLED: RwLock<Option<(AnySubscriber, Caching)>> = RwLock::new(None);

pub struct Switch;

impl Switch {
    /// Does for `stack` what `Dispatch::new` does.
    pub fn install(stack: AnySubscriber, caching: Caching) {
        static GLOBAL: Once = Once::new();
        GLOBAL.call_once(|| tracing::subscriber::set_global_default(Switch).unwrap());
        *INSTALLED.write().unwrap() = Some((stack.clone(), caching));
        dispatcher::get_default(|dispatch| (*stack).on_register_dispatch(dispatch));
        tracing::callsite::rebuild_interest_cache();
    }
}

fn installed() -> (AnySubscriber, Caching) {
    INSTALLED.read().unwrap().clone().unwrap_or_else(|| (Arc::new(NoSubscriber::new()), Caching::Normal))
}

macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        $(fn $name(&self, $($argument: $type),*) $(-> $result)? {
            installed().0.$name($($argument),*)
        })*
    };
}

impl Subscriber for Switch {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        let (stack, caching) = installed();
        let interest = stack.register_callsite(metadata);
        if caching == Caching::Normal { interest } else { Interest::sometimes() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        let (stack, caching) = installed();
        stack.max_level_hint().filter(|_| caching != Caching::Nothing)
    }

    forward! {
        fn enabled(metadata: &Metadata<'_>) -> bool;
        fn new_span(attributes: &Attributes<'_>) -> Id;
        fn record(span: &Id, values: &Record<'_>);
        fn record_follows_from(span: &Id, cause: &Id);
        fn event_enabled(event: &Event<'_>) -> bool;
        fn event(event: &Event<'_>);
        fn enter(span: &Id);
        fn exit(span: &Id);
        fn clone_span(span: &Id) -> Id;
        fn try_close(span: Id) -> bool;
        fn current_span() -> Current;
    }

    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the pointer is into the installed stack, which is replaced only between runs.
        unsafe { (*installed().0).downcast_raw(id) }
    }
}
