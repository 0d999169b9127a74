{#
An entry is a number of one to three words, the most significant first. Its key comes first, and then its payload. For
an element of a line that is its position, so no two entries are equal, and any sort of them is stable.
#}
#from "lib/order.wgsl" import order
#set parts = ["x", "y", "z"][:key.words]
#if key.words == 1
alias Entry = U32;

fn precedes(a: Entry, b: Entry) -> bool { return a < b; }
fn earlier(a: Entry, b: Entry) -> Entry { return min(a, b); }
fn later(a: Entry, b: Entry) -> Entry { return max(a, b); }
fn same(a: Entry, b: Entry) -> bool { return a == b; }
fn digit_of(entry: Entry, digit: Digit) -> u32 { return (entry & digit.x) >> digit.shift; }
fn bits_of_digit(digit: Digit) -> Entry { return digit.x; }
#else
alias Entry = {{ Entry }};

fn precedes(a: Entry, b: Entry) -> bool {
#if features.int64
    let less = (u64(a.y) | (u64(a.x) << 32u)) < (u64(b.y) | (u64(b.x) << 32u));
#else
    let less = u64_less(a.yx, b.yx);
#endif
    return less{{ " | (all(a.xy == b.xy) & (a.z < b.z))" if key.words == 3 }};
}

fn earlier(a: Entry, b: Entry) -> Entry { return select(a, b, precedes(b, a)); }
fn later(a: Entry, b: Entry) -> Entry { return select(b, a, precedes(b, a)); }
fn same(a: Entry, b: Entry) -> bool { return all(a == b); }
fn bits_of_digit(digit: Digit) -> Entry { return Entry(digit.{{ parts | join(", digit.") }}); }

fn digit_of(entry: Entry, digit: Digit) -> u32 {
    let bits = entry & bits_of_digit(digit);
    return (bits.{{ parts | join(" | bits.") }}) >> digit.shift;
}
#endif

// It fills the places that have no entry, and follows all that do.
const PADDING = Entry(0xffffffffu);
#if key.lines
#set element = types[key.lines.element]

{{ order(element.name, false) }}
alias Element = {{ element.bits | upper }};

// A narrow key is in the top of its word. Its complement gives the descending order, in which NaN comes first.
const KEY_BITS = {{ (2 ** 32 - 2 ** (32 - 8 * [element.size, 4] | min)) | word }};

fn entry_of(ascending: Key, position: u32) -> Entry {
    let directed = ascending{{ " ^ Key(KEY_BITS)" if key.lines.descending }};
#if key.words == 1
    return directed | position;
#elif key.words == 2
    return Entry(directed, position);
#else
    return Entry(directed.y, directed.x, position);
#endif
}

fn position_of(entry: Entry) -> u32 {
    return {{ "entry & ~KEY_BITS" if key.words == 1 else "entry." ~ parts[-1] }};
}

fn key_in(entry: Entry) -> Key {
    let directed = {{ ["entry & KEY_BITS", "entry.x", "entry.yx"][key.words - 1] }};
    return directed{{ " ^ Key(KEY_BITS)" if key.lines.descending }};
}

#if element.float
// Both zeros have one key, and so have all NaNs.
fn is_ambiguous(tying: Key) -> bool {
    return key_equal(tying, KEY_INFINITY) | key_equal(tying, TIED_NAN);
}

fn element_of(tying: Key) -> Element {
    let bits = select(key_sub(tying, KEY_INFINITY), key_sub(KEY_INFINITY, tying) | KEY_SIGN, key_less(tying, KEY_INFINITY));
    return bits{{ " >> 16u" if element.size == 2 }};
}
#else
fn element_of(tying: Key) -> Element {
    return bits_of_key(tying{{ " >> 24u" if element.size == 1 }});
}
#endif
#endif
