{# An unsigned type that is a u32 or a U64, so that code on it is written once for both. #}
#macro integer(name, long)
#set Type = name | title
alias {{ Type }} = {{ "U64" if long else "U32" }};

#if long
fn {{ name }}_from(a: u32) -> {{ Type }} { return U64(a, 0u); }
fn {{ name }}_to_u64(a: {{ Type }}) -> U64 { return a; }
fn {{ name }}_add(a: {{ Type }}, b: {{ Type }}) -> {{ Type }} { return u64_add(a, b); }
fn {{ name }}_sub(a: {{ Type }}, b: {{ Type }}) -> {{ Type }} { return u64_sub(a, b); }
fn {{ name }}_times(a: {{ Type }}, b: u32) -> {{ Type }} { return u64_mul(a, U64(b, 0u)); }
fn {{ name }}_equal(a: {{ Type }}, b: {{ Type }}) -> bool { return all(a == b); }
fn {{ name }}_less(a: {{ Type }}, b: {{ Type }}) -> bool { return u64_less(a, b); }
fn {{ name }}_min(a: {{ Type }}, b: {{ Type }}) -> {{ Type }} { return select(a, b, u64_less(b, a)); }
fn {{ name }}_max(a: {{ Type }}, b: {{ Type }}) -> {{ Type }} { return select(a, b, u64_less(a, b)); }
fn {{ name }}_spread_sign(a: {{ Type }}) -> {{ Type }} { return U64(bitcast<u32>(bitcast<i32>(a.y) >> 31u)); }
#else
fn {{ name }}_from(a: u32) -> {{ Type }} { return a; }
fn {{ name }}_to_u64(a: {{ Type }}) -> U64 { return U64(a, 0u); }
fn {{ name }}_add(a: {{ Type }}, b: {{ Type }}) -> {{ Type }} { return a + b; }
fn {{ name }}_sub(a: {{ Type }}, b: {{ Type }}) -> {{ Type }} { return a - b; }
fn {{ name }}_times(a: {{ Type }}, b: u32) -> {{ Type }} { return a * b; }
fn {{ name }}_equal(a: {{ Type }}, b: {{ Type }}) -> bool { return a == b; }
fn {{ name }}_less(a: {{ Type }}, b: {{ Type }}) -> bool { return a < b; }
fn {{ name }}_min(a: {{ Type }}, b: {{ Type }}) -> {{ Type }} { return min(a, b); }
fn {{ name }}_max(a: {{ Type }}, b: {{ Type }}) -> {{ Type }} { return max(a, b); }
fn {{ name }}_spread_sign(a: {{ Type }}) -> {{ Type }} { return bitcast<u32>(bitcast<i32>(a) >> 31u); }
#endif
#endmacro
