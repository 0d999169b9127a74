// The elements of a row that one invocation stores, counted from the start of the row.
struct RowPiece {
    first: u32,
    // It is 0 for a piece past the end of the row.
    count: u32,
}

// Cuts a row of `len` elements, which may start inside a word, into pieces that start where words do. So only the two
// ends of the row share a word with a neighbour, and need masked stores.
//
//     words    |. . x x|x x x x|x x x x|x . . .|        per_word = 4, width = 4
//     pieces        0      1       2    3
//
// `start` is the offset of the row, and the piece wanted begins `along` elements after the start of the row's first word.
// `along` and `width` are multiples of `per_word`.
fn row_piece(start: u32, len: u32, along: u32, width: u32, per_word: u32) -> RowPiece {
    let skew = start % per_word;
    let first = max(along, skew) - skew;
    let end = min(along + width - skew, len);
    return RowPiece(first, max(end, first) - first);
}
