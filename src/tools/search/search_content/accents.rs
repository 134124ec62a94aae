//! Lets a pattern find an accented letter whether it is stored as one character or, as macOS does, as several.

use std::{convert::Infallible, ops::Range};

use regex_syntax::ast::{self, Ast};
use unicode_normalization::{UnicodeNormalization, char::compose};

/// `pattern` with each such letter as a choice of its spellings. One inside a class stays as it is.
pub fn in_any_spelling(pattern: &str) -> String {
    let Ok(tree) = ast::parse::Parser::new().parse(pattern) else { return pattern.to_owned() };
    let Ok(letters) = ast::visit(&tree, Letters::default());
    let (mut spelt, mut copied) = (String::new(), 0);
    for (place, letter) in letters {
        let parts: String = std::iter::once(letter).nfd().collect();
        if !parts.chars().eq([letter]) {
            spelt.push_str(&format!("{}(?:{letter}|{})", &pattern[copied..place.start], regex_syntax::escape(&parts)));
            copied = place.end;
        }
    }
    spelt + &pattern[copied..]
}

/// The plain characters of a pattern and where they stand, each joined with the accents that follow it.
#[derive(Default)]
struct Letters(Vec<(Range<usize>, char)>);

impl ast::Visitor for Letters {
    type Output = Vec<(Range<usize>, char)>;
    type Err = Infallible;

    fn finish(self) -> Result<Self::Output, Infallible> {
        Ok(self.0)
    }

    fn visit_pre(&mut self, tree: &Ast) -> Result<(), Infallible> {
        let Ast::Literal(literal) = tree else { return Ok(()) };
        let place = literal.span.start.offset..literal.span.end.offset;
        if let Some((before, letter)) = self.0.last_mut()
            && before.end == place.start
            && let Some(joined) = compose(*letter, literal.c)
        {
            (before.end, *letter) = (place.end, joined);
        } else {
            self.0.push((place, literal.c));
        }
        Ok(())
    }
}
