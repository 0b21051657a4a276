//! Finding a thread's traced calls among its native frames.

use aftertrace_core::trace::Site;

use super::NativeFrame;

/// For each of `calls`, the index of its frame. Both lists have the innermost first. A span or a scope has no frame, nor
/// has a function that was inlined into one without debug information.
pub fn match_calls<'a>(frames: &[NativeFrame], calls: impl Iterator<Item = &'a Site>) -> Vec<Option<usize>> {
    let mut next = 0;
    let find = |site: &Site| {
        // The body of an async function is a closure. So may be that of another function, inside the function's frame.
        let position = |in_closure| (next..frames.len()).find(|&index| is_frame_of(&frames[index], site, in_closure));
        let found = position(false).or_else(|| position(true))?;
        next = found + 1;
        Some(found)
    };
    calls.map(find).collect()
}

fn is_frame_of(frame: &NativeFrame, site: &Site, in_closure: bool) -> bool {
    let Some(name) = &frame.function.name else { return false };
    let (mut own, wanted) = (segments(name), segments(&site.name));
    if in_closure && own.pop_if(|last| last.starts_with('{')).is_none() {
        return false;
    }
    // Tables of lines alone give an inlined function without its path.
    let is_in_file =
        || frame.function.file.as_ref().is_some_and(|file| !site.file.is_empty() && file.ends_with(&site.file));
    let has_path = || wanted.len() > 1 && wanted.iter().all(|segment| own.contains(segment));
    own.last() == wanted.last() && if own.len() == 1 { is_in_file() } else { has_path() }
}

/// The parts of a path, without the generic arguments at its end.
fn segments(name: &str) -> Vec<&str> {
    let mut depth = 0;
    let arguments = name.char_indices().rev().find(|&(_, character)| {
        depth += i32::from(character == '>') - i32::from(character == '<');
        depth <= 0
    });
    let path = arguments.filter(|_| name.ends_with('>')).map_or(name, |(start, _)| &name[..start]);
    path.split([':', '<', '>', ' ', ',', '&']).filter(|segment| !segment.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use aftertrace_core::trace::SiteKind;

    use super::*;
    use crate::analysis::native::Owner;
    use crate::symbols::Function;

    #[test]
    fn calls_match_in_order_and_never_a_namesake_of_another_type() {
        let names = [
            "shop::Queue::run",
            "shop::pay::{{closure}}",
            "shop::pay",
            "shop::pay",
            "<shop::Worker<T> as shop::Job>::run::<u8>",
            "shop::serve::{{closure}}",
        ];
        let frame = |name: &str| {
            let function = Function { name: Some(name.into()), ..Function::default() };
            NativeFrame { function, place: None, owner: Owner::Program }
        };
        let calls = ["shop::pay", "run", "shop::pay", "shop::Worker::run", "shop::inlined", "shop::serve"];
        let calls = calls.map(|name| Site::new(SiteKind::Function, name));
        assert_eq!(match_calls(&names.map(frame), calls.iter()), [Some(2), None, Some(3), Some(4), None, Some(5)]);
    }
}
