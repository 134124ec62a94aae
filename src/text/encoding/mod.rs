//! Text encodings: which one a file is in, and the way from its bytes to text and back.

mod charset;
mod declaration;
mod detect;
mod stream;

pub use charset::{Charset, Decoded, is_legacy, named};
pub use declaration::Declaration;
pub use detect::{SAMPLE_BYTES, decode, detect};
pub use stream::Utf8Stream;
