//! What the client, the scheduler and hosts have to agree on about a graph of tasks. All of it is pure.

pub mod item;
pub mod order;
pub mod paths;
pub mod proof;
pub mod result;
pub mod rows;

/// Some names, of which a long list shows only the first.
pub fn name_some<T: AsRef<str>>(names: &[T]) -> String {
    const MAX_NAMED: usize = 10;
    let named: Vec<&str> = names.iter().take(MAX_NAMED).map(AsRef::as_ref).collect();
    match names.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
