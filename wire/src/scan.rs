//! Follows the nesting of JSON that arrives in pieces. What it delimits is then parsed by serde.

use crate::error::Error;

/// Go's own limit, so nothing that the API server can store is deeper.
const MAX_DEPTH: usize = 10_000;

#[derive(Debug, Default)]
pub(crate) struct Scanner {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Scanner {
    pub(crate) fn depth(&self) -> usize {
        self.depth
    }

    /// Takes bytes up to the first bracket that leaves the depth at `floor` or less, and returns
    /// how many it took. `None` if it took them all without finding one.
    pub(crate) fn until_depth(
        &mut self,
        bytes: &[u8],
        floor: usize,
    ) -> Result<Option<usize>, Error> {
        for (at, byte) in bytes.iter().enumerate() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' | b'}' | b']' if !self.in_string => {
                    self.depth = match byte {
                        b'{' | b'[' if self.depth == MAX_DEPTH => return Err(Error::OverLimit),
                        b'{' | b'[' => self.depth + 1,
                        _ => self.depth.checked_sub(1).ok_or(Error::Malformed)?,
                    };
                    if self.depth <= floor {
                        return Ok(Some(at + 1));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }
}
