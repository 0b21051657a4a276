//! A request for a filter is either withdrawn or answered, and both sides read whole texts.

use loom::thread;

use crate::ring::{FilterMailbox, FilterRequest};
use crate::support::{check, words};
use crate::wire::live::filter_mailbox::WORDS;

#[test]
fn a_request_is_withdrawn_or_gets_its_own_answer() {
    check(2, || {
        let mailbox = FilterMailbox::new(words(WORDS));
        let request = |number| FilterRequest { filter: format!("{number}"), duration_ns: Some(number) };
        let post = move |number| {
            let seen = Some(mailbox.state()).filter(|state| state.is_free())?;
            let ticket = mailbox.post(seen, &request(number))?;
            (number == 1 || !mailbox.withdraw(ticket)).then(|| (number, ticket, mailbox.collect(ticket)))
        };
        let serve = move || {
            let (ticket, taken) = mailbox.take()?;
            assert_eq!(taken, request(taken.duration_ns.unwrap()));
            mailbox.answer(ticket, &Ok(format!("ok {}", taken.filter)));
            taken.duration_ns
        };
        let clients = [1, 2].map(|number| thread::spawn(move || post(number)));
        let early = serve();
        let waiting: Vec<_> = clients.into_iter().filter_map(|client| client.join().unwrap()).collect();
        let served: Vec<_> = early.into_iter().chain(serve()).collect();
        assert_eq!(served.len(), waiting.len());
        for (number, ticket, answer) in waiting {
            assert_eq!(answer.or_else(|| mailbox.collect(ticket)), Some(Ok(format!("ok {number}"))));
        }
    });
}
