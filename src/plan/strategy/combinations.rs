//! Lists the ways to pick one entry from each of several lists. That of the first list varies fastest.

pub fn combinations<T: Copy>(lists: impl IntoIterator<Item: IntoIterator<Item = T>>) -> Vec<Vec<T>> {
    combinations_within(1, lists, |_| 1)
}

/// Only those in which the product of the entries' widths is at most `room`.
pub fn combinations_within<T: Copy>(
    room: u64,
    lists: impl IntoIterator<Item: IntoIterator<Item = T>>,
    width: impl Fn(T) -> u64,
) -> Vec<Vec<T>> {
    let mut all = vec![(Vec::new(), room)];
    for list in lists {
        let shorter = std::mem::take(&mut all);
        for entry in list {
            let fitting = shorter.iter().filter(|&&(_, left)| width(entry) <= left);
            all.extend(fitting.map(|(picks, left)| ([&picks[..], &[entry]].concat(), left / width(entry))));
        }
    }
    all.into_iter().map(|(picks, _)| picks).collect()
}
