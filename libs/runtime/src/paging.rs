//! The paging rules that every list shares.

use std::str::FromStr;

use crate::Problem;

const DEFAULT_SIZE: usize = 50;
const MAX_SIZE: usize = 200;
/// Well under the 4 MiB that a gRPC client accepts by default.
const MAX_BYTES: usize = 1 << 20;

/// How many items a request for `page_size` gets at most.
pub fn size(page_size: i32) -> Result<usize, Problem> {
    match usize::try_from(page_size) {
        Ok(0) => Ok(DEFAULT_SIZE),
        Ok(size) => Ok(size.min(MAX_SIZE)),
        Err(_) => Err(Problem::invalid("page_size", "the page size is negative")),
    }
}

/// The position that a page token stands for; none for the first page.
pub fn position<T: FromStr>(page_token: &str) -> Result<Option<T>, Problem> {
    let foreign = |_| {
        Problem::invalid("page_token", "the page token is not from this list")
            .with_hint("pass the previous response's next_page_token unchanged")
    };
    (!page_token.is_empty()).then(|| page_token.parse().map_err(foreign)).transpose()
}

/// Cuts `items` to at most `size` that fit in one message, and says whether any were cut.
/// The first item always stays, so that a list never stalls.
pub fn cut<T>(items: &mut Vec<T>, size: usize, bytes: impl Fn(&T) -> usize) -> bool {
    let mut total = 0;
    let fitting = items.iter().take(size).take_while(|item| {
        total += bytes(item);
        total <= MAX_BYTES
    });
    let keep = fitting.count().max(1);
    let more = items.len() > keep;
    items.truncate(keep);
    more
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_a_default_and_a_cap() {
        assert_eq!([0, 7, 9999].map(|asked| size(asked).unwrap()), [50, 7, 200]);
        assert!(size(-1).is_err());
    }

    #[test]
    fn pages_are_cut_by_count_and_by_bytes() {
        for (items, kept, more) in [
            (vec![1, 2], 2, false),
            (vec![1, 2, 3, 4], 3, true),
            (vec![MAX_BYTES, 1], 1, true),
            (vec![2 * MAX_BYTES], 1, false),
            (vec![], 0, false),
        ] {
            let mut page = items.clone();
            assert_eq!((cut(&mut page, 3, |bytes| *bytes), page.len()), (more, kept), "{items:?}");
        }
    }
}
