{# Dense microtiles of `z` pass through workgroup memory, so that neighbouring invocations store neighbouring vec4s. -#}
#set z = operands | selectattr("name", "eq", "z") | first
#set per_word = 4 // z.size
#set words = key.items * run // per_word
const WORDS = {{ words }}u;
const ELEMENTS = WORKGROUP * ITEMS * RUN;
var<workgroup> staged: array<u32, WORKGROUP * WORDS>;

fn stage(vector: Vector, values: array<u32, {{ key.items * run }}>) {
    let first = (vector.z - params.z.origin) % ELEMENTS / {{ per_word }}u;
#for places in range(key.items * run) | batch(per_word)
    staged[first + {{ loop.index0 }}u] = values[{{ places[0] }}]{{ " | (values[" ~ places[1] ~ "] << 16u)" if per_word == 2 }};
#endfor
}

// For all invocations of the workgroup whose first vector has this number.
fn store_staged(first_vector: u32, invocation: u32) {
    workgroupBarrier();
    let start = first_vector * ITEMS * RUN;
    let len = select(0u, min(ELEMENTS, params.result_axes[0].len * RUN - start), first_vector < params.vectors);
#for turn in range((words + 3) // 4)
    {
        let word = 4u * (invocation + {{ turn }}u * WORKGROUP);
        let first = word * {{ per_word }}u;
        if first < len {
            let values = array<u32, {{ z.items }}>(
#for item in range(z.items)
                (staged[word + {{ item // per_word }}u] >> {{ item % per_word * 16 }}u) & {{ z.mask | word }},
#endfor
            );
            z_write(params.z.origin + start + first, 1u, min(len - first, {{ z.items }}u), values);
        }
    }
#endfor
}
