//! Runs a nom parser over a whole message, and turns its failure into an error.

use nom::{Parser, combinator::all_consuming};
use rimm_error::{Error, Result};

/// Parses all of `input` as `what`. Bytes left over are as wrong as bytes missing.
pub fn whole<'a, T>(
    what: &str,
    input: &'a [u8],
    parser: impl Parser<&'a [u8], Output = T, Error = nom::error::Error<&'a [u8]>>,
) -> Result<T> {
    all_consuming(parser).parse(input).map(|(_, value)| value).map_err(|error| {
        let left = match error {
            nom::Err::Error(e) | nom::Err::Failure(e) => e.input.len(),
            nom::Err::Incomplete(_) => 0,
        };
        Error::damaged(
            format!("{what} is malformed near byte {}", input.len().saturating_sub(left)),
            "Check that the firmware and the runtime come from the same release.",
        )
    })
}
