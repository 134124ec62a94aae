//! The one place where text is masked, and the type that proves it.
//!
//! Every way out takes a [`Masked`]: a result, a resource, a progress message, the audit trail, the log, the terminal
//! and the review page. Only [`Masker::mask_all`] makes one. Code that cuts or escapes text on the way there could
//! spoil a value, so it first calls [`Masker::mask`] or [`Masker::mask_part`].

use std::{
    borrow::Cow,
    ops::{Deref, Range},
};

use serde_json::{Map, Value};

use super::masker::{MARKER_START, Masker};

/// Before an ellipsis, fewer bytes than this match a value's start by chance.
const MIN_FRAGMENT_BYTES: usize = 4;

/// A value in which every text has passed the masker. It can be read, and not changed.
#[derive(Debug, Clone)]
pub struct Masked<T = String>(T);

/// A value that holds text for somebody to read.
pub trait Maskable {
    /// Passes on each of its texts that a command, a file or a name can have put there.
    fn mask_with(&mut self, masker: &Masker);
}

impl<T> Masked<T> {
    pub fn into_inner(self) -> T {
        self.0
    }

    /// Lays the value out anew. `arrange` captures nothing, so it can bring in no other text.
    pub fn map<U>(self, arrange: fn(T) -> U) -> Masked<U> {
        Masked(arrange(self.0))
    }
}

impl<T> Deref for Masked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl Masker {
    pub fn mask_all<T: Maskable>(&self, mut value: T) -> Masked<T> {
        value.mask_with(self);
        Masked(value)
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.mask_part(text, 0..text.len())
    }

    /// `whole[part]`, with a marker for each value that lies in it even partly.
    pub fn mask_part<'a>(&self, whole: &'a str, part: Range<usize>) -> Cow<'a, str> {
        match self.replace(whole.as_bytes(), part.clone()) {
            Some(masked) => String::from_utf8_lossy(&masked).into_owned().into(),
            None => whole[part].into(),
        }
    }

    /// Our own messages shorten what they quote, so the start of a value before `…` is masked too.
    pub(super) fn mask_message(&self, message: &str) -> String {
        let mut masked = String::with_capacity(message.len());
        for piece in self.mask(message).split_inclusive('…') {
            match piece.strip_suffix('…').and_then(|kept| self.begun_at_end(kept.as_bytes())) {
                Some((start, secret)) if piece.len() - '…'.len_utf8() - start >= MIN_FRAGMENT_BYTES => {
                    masked.extend([&piece[..start], MARKER_START, &secret.name, "]…"]);
                }
                _ => masked.push_str(piece),
            }
        }
        masked
    }
}

/// A message of ours.
impl Maskable for String {
    fn mask_with(&mut self, masker: &Masker) {
        *self = masker.mask_message(self);
    }
}

/// Content, such as a file's. Bytes that are borrowed stay so unless they hold a secret.
impl Maskable for Cow<'_, [u8]> {
    fn mask_with(&mut self, masker: &Masker) {
        if let Some(masked) = masker.replace(self, 0..self.len()) {
            *self = Cow::Owned(masked);
        }
    }
}

impl<T: Maskable> Maskable for Option<T> {
    fn mask_with(&mut self, masker: &Masker) {
        if let Some(value) = self {
            value.mask_with(masker);
        }
    }
}

impl<T: Maskable> Maskable for Vec<T> {
    fn mask_with(&mut self, masker: &Masker) {
        for item in self {
            item.mask_with(masker);
        }
    }
}

impl<A: Maskable, B: Maskable> Maskable for (A, B) {
    fn mask_with(&mut self, masker: &Masker) {
        self.0.mask_with(masker);
        self.1.mask_with(masker);
    }
}

/// Each string on its own, since JSON's escapes could hide a value in the whole.
impl Maskable for Value {
    fn mask_with(&mut self, masker: &Masker) {
        match self {
            Self::String(text) => text.mask_with(masker),
            Self::Array(items) => items.mask_with(masker),
            Self::Object(object) => object.mask_with(masker),
            Self::Number(number) => {
                if let Cow::Owned(marker) = masker.mask(&number.to_string()) {
                    *self = marker.into();
                }
            }
            Self::Null | Self::Bool(_) => {}
        }
    }
}

impl Maskable for Map<String, Value> {
    fn mask_with(&mut self, masker: &Masker) {
        for mut field in std::mem::take(self) {
            field.mask_with(masker);
            self.insert(field.0, field.1);
        }
    }
}
