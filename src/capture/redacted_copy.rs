//! Copying encoded values, with a placeholder for each one whose path of field names matches a pattern.

use aftertrace_core::name_patterns::{NamePatterns, PLACEHOLDER};
use aftertrace_core::wire::text;
use aftertrace_core::wire::value::{Head, Tag};

/// A value with a longer path than this counts as secret.
const PATH_BYTES: usize = 1280;

pub(super) trait FieldNames {
    /// Copies the name of a site's field to the start of `into`, and gives its length; `None` if it is lost or too long.
    fn copy_name(&self, site: u32, slot: u16, into: &mut [u8]) -> Option<usize>;
}

/// A copy that is being made. Its methods give `None` if the buffer is full, or the values are malformed.
pub(super) struct RedactedCopy<'a> {
    patterns: &'a NamePatterns,
    names: &'a dyn FieldNames,
    /// The names of the fields around the current value, each followed by a dot.
    path: [u8; PATH_BYTES],
    out: &'a mut [u64],
    len: usize,
    /// Without it a secret is marked as left out, which never takes more room than the secret did.
    has_room_for_placeholders: bool,
}

impl RedactedCopy<'_> {
    /// Copies the fields of `site`, or with `None` the items of a list, into `buffer`.
    pub(super) fn make<'b>(
        patterns: &NamePatterns,
        names: &dyn FieldNames,
        site: Option<u32>,
        values: &[u64],
        buffer: &'b mut [u64],
    ) -> &'b [u64] {
        let len = [true, false].into_iter().find_map(|has_room_for_placeholders| {
            let (path, out) = ([0; PATH_BYTES], &mut *buffer);
            let mut copy = RedactedCopy { patterns, names, path, out, len: 0, has_room_for_placeholders };
            copy.values(site, values, 0).map(|()| copy.len)
        });
        buffer.get(..len.unwrap_or(0)).unwrap_or(&[])
    }

    /// `path` is the length of the path so far.
    fn values(&mut self, site: Option<u32>, mut values: &[u64], path: usize) -> Option<()> {
        while !values.is_empty() {
            let (head, body) = take(&mut values)?;
            match site {
                Some(site) => {
                    let name = self.path.get_mut(path..).and_then(|into| self.names.copy_name(site, head.slot(), into));
                    self.field(head, body, path, name, true)?;
                }
                None => self.value(head, body, path)?,
            }
        }
        Some(())
    }

    /// `name` is the length of the field's name, which follows the path. A field without one may be any of the secrets.
    fn field(
        &mut self,
        head: Head,
        body: &[u64],
        path: usize,
        name: Option<usize>,
        may_be_position: bool,
    ) -> Option<()> {
        let inner_path = name.and_then(|name| {
            let (whole, rest) = self.path.split_at_mut_checked(path + name)?;
            let whole = str::from_utf8(whole).ok()?;
            // The position in a wrapper such as `Ok(user)` is no part of a path.
            if may_be_position && whole.get(path..)?.parse::<u16>().is_ok() {
                return Some(path);
            }
            *rest.first_mut()? = b'.';
            (!self.patterns.matches(whole)).then_some(path + name + 1)
        });
        match inner_path {
            Some(path) => self.value(head, body, path),
            // `None` stays, because `stats` would count any other value of `error` as a failure.
            None if head.tag() == Some(Tag::Null) => self.push(head, []),
            None if self.has_room_for_placeholders => {
                let head = Head::new(Tag::Formatted, head.slot(), PLACEHOLDER.len() as u64);
                self.push(head, text::padded(PLACEHOLDER.as_bytes()))
            }
            None => self.push(Head::new(Tag::Elided, head.slot(), 0), []),
        }
    }

    fn value(&mut self, head: Head, body: &[u64], path: usize) -> Option<()> {
        let (tag, at) = (head.tag()?, self.len);
        let shape = matches!(tag, Tag::Struct | Tag::Variant).then(|| head.shape());
        if shape.is_none() && !matches!(tag, Tag::Array | Tag::Tuple | Tag::Some) {
            return self.push(head, body.iter().copied());
        }
        self.push(head, [])?;
        match map_entry(tag, body) {
            Some([(key, name), (value, body)]) => {
                self.push(key, name.iter().copied())?;
                let length = key.payload() as usize;
                let name = self.path.get_mut(path..path + length).filter(|_| !key.is_cut()).map(|into| {
                    into.iter_mut()
                        .zip(name.iter().flat_map(|word| word.to_le_bytes()))
                        .for_each(|(to, byte)| *to = byte);
                    length
                });
                self.field(value, body, path, name, false)?;
            }
            None => self.values(shape, body, path)?,
        }
        let (slot, words) = (head.slot(), self.len - at - 1);
        let resized = shape.map_or(Head::new(tag, slot, words as u64), |shape| Head::shaped(tag, slot, shape, words));
        *self.out.get_mut(at)? = resized.cut_if(head.is_cut()).0;
        Some(())
    }

    fn push(&mut self, head: Head, body: impl IntoIterator<Item = u64>) -> Option<()> {
        std::iter::once(head.0).chain(body).try_for_each(|word| {
            *self.out.get_mut(self.len)? = word;
            self.len += 1;
            Some(())
        })
    }
}

/// The head and the body of the first of `values`, which then start after it.
fn take<'a>(values: &mut &'a [u64]) -> Option<(Head, &'a [u64])> {
    let (&head, rest) = values.split_first()?;
    let (body, rest) = rest.split_at_checked(Head(head).body_words()?)?;
    *values = rest;
    Some((Head(head), body))
}

/// The key and the value, if this is a pair whose first part is text. A map is recorded as such pairs.
fn map_entry(tag: Tag, mut parts: &[u64]) -> Option<[(Head, &[u64]); 2]> {
    let pair = [take(&mut parts)?, take(&mut parts)?];
    (tag == Tag::Tuple && parts.is_empty() && pair[0].0.tag() == Some(Tag::Str)).then_some(pair)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every site has the fields `pin` and `id`.
    struct TwoFields;

    impl FieldNames for TwoFields {
        fn copy_name(&self, _: u32, slot: u16, into: &mut [u8]) -> Option<usize> {
            let name = ["pin", "id"].get(usize::from(slot))?;
            into.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
            Some(name.len())
        }
    }

    #[test]
    fn with_no_room_for_placeholders_secrets_and_nameless_fields_are_left_out() {
        let numbers = [0, 1, 2].map(|slot| Head::new(Tag::SmallUint, slot, 7).0);
        let elided = |slot| Head::new(Tag::Elided, slot, 0).0;
        let mut buffer = [0; 4];
        let copy = RedactedCopy::make(&"pin".parse().unwrap(), &TwoFields, Some(1), &numbers, &mut buffer);
        assert_eq!(copy, [elided(0), numbers[1], elided(2)]);
    }
}
