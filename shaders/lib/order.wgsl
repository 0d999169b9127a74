{# Values are compared as unsigned keys, which no fast-math mode can touch. #}
#from "lib/integer.wgsl" import integer

{# The larger key wins: the larger value of `type`, or the smaller one if `descending`. NaN beats every number. #}
#macro order(type, descending)
#set type = types[type]
#set long = type.size == 8
{{ integer("key", long) }}
#macro literal(value)
{{ value | pair if long else value | word -}}
#endmacro
#if type.float
#set pad = 16 if type.size == 2 else 0
#set padded = "(bits << 16u)" if pad else "bits"
const KEY_SIGN = {{ literal(type.sign * 2 ** pad) }};
const KEY_INFINITY = {{ literal(type.infinity * 2 ** pad) }};
// In the plain order of sign and magnitude, this many keys are negative NaNs. Subtracting it moves them to the top.
const NEGATIVE_NANS = ~(KEY_SIGN | KEY_INFINITY);

fn oriented(bits: Key) -> Key {
    return bits{{ " ^ KEY_SIGN" if descending }};
}

// Every bit pattern has its own key, so -0 is below +0. The losing infinity has key 0.
fn key_of(bits: Key) -> Key {
    let value = oriented({{ padded }});
    return key_sub(value ^ (key_spread_sign(value) | KEY_SIGN), NEGATIVE_NANS);
}

fn bits_of_key(key: Key) -> Key {
    let ordered = key_add(key, NEGATIVE_NANS);
    return oriented(ordered ^ (~key_spread_sign(ordered) | KEY_SIGN)){{ " >> 16u" if pad }};
}

fn key_is_nan(key: Key) -> bool {
    return key_less(key_sub(KEY_SIGN | KEY_INFINITY, NEGATIVE_NANS), key);
}

const TIED_NAN = {{ literal((2 * type.infinity + 1) * 2 ** pad) }};

// A key on which both zeros tie, and so do all NaNs. For a 16-bit type its low half is zero.
fn tying_key(bits: Key) -> Key {
    let value = oriented({{ padded }});
    let sign = key_spread_sign(value);
    return key_min(key_add(key_sub(value ^ (sign & ~KEY_SIGN), sign), KEY_INFINITY), TIED_NAN);
}
#if pad

// The tying keys of two elements at half the cost, except that a NaN has any key from TIED_NAN up.
fn paired_keys(first: u32, second: u32) -> vec2<u32> {
    let pair = (first | (second << 16u)){{ " ^ 0x80008000u" if descending }};
    let negative = (pair >> 15u) & 0x10001u;
    let biased = (pair ^ (negative * 0x7fffu) ^ 0x80008000u) + negative;
    return vec2(biased << 16u, biased & 0xffff0000u) - (KEY_SIGN - KEY_INFINITY);
}
#endif
#else
#set flip = type.sign if not descending else 2 ** (8 * type.size) - 1 - type.sign

fn key_of(bits: Key) -> Key {
    return {{ "min(bits, 1u)" if type.name == "bool" else "bits" }} ^ {{ literal(flip) }};
}

fn bits_of_key(key: Key) -> Key {
    return key ^ {{ literal(flip) }};
}

fn tying_key(bits: Key) -> Key {
    return key_of(bits){{ " << 24u" if type.size == 1 }};
}
#endif
#endmacro
