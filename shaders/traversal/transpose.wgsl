{#
A copy whose input and output run differently through memory. A workgroup reads a box in the order of the input into its
own memory, and writes it from there in the order of the output.

On each side, the innermost axes of the box form a run of evenly spaced elements, and the others count its rows. A slot
is the items of a run that one invocation accesses at once.
#}
#set t = traversal
#set size = types[operator.input].size
#set x = t.input
#set y = t.output
const WORKGROUP = {{ t.workgroup }}u;

// FXC can lose a digit of a number whose low bits it knows. Any device without 64-bit integers may have that compiler.
fn unforeseen(number: u32) -> u32 {
    return number{{ " + params.zero" if not features.int64 }};
}

var<workgroup> held: array<u32, {{ t.words }}>;

// Gaps spread the words that neighbours read over the banks.
fn padded(word: u32) -> u32 {
    return word{{ " + (unforeseen(word) >> " ~ t.gap_shift ~ "u)" if t.gap_shift }};
}

fn held_element(at: u32) -> Input {
#if size == 8
    return U64(held[padded(2u * at)], held[padded(2u * at + 1u)]);
#else
    return (held[padded(at / {{ 4 // size }}u)] >> (at % {{ 4 // size }}u * {{ 8 * size }}u)) & {{ (256 ** size - 1) | word }};
#endif
}

{# The coordinate on the `nth` of `axes`, of the `number`th element in a box of them. #}
#macro coordinate(number, axes, nth)
{{ number }}{% for inner in axes[:nth] %} / {{ t.extents[inner] }}u{% endfor %}{{ " % " ~ t.extents[axes[nth]] ~ "u" if nth + 1 < axes | length -}}
#endmacro
{# The elements from the start of a side's run to the end of its last axis, which may lie beyond the box. #}
#macro ahead(side)
left{{ side.run | last }}{% for inner in side.run[:-1] %} * {{ t.extents[inner] }}u{% endfor -%}
#endmacro
@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    if workgroup_number(id) >= params.workgroups { return; }
    var x_origin = params.x.origin;
    var y_origin = params.y.origin;
    var boxes = Division(workgroup_number(id), 0u);
#for axis in range(t.extents | length)
    boxes = divide(boxes.quotient, params.boxes{{ axis }});
    let start{{ axis }} = boxes.remainder * params.step{{ axis }};
    let left{{ axis }} = params.len{{ axis }} - start{{ axis }};
    x_origin += start{{ axis }} * params.x_axis{{ axis }};
    y_origin += start{{ axis }} * params.y_axis{{ axis }};
#endfor

    // Slots outside the tensor repeat others, so that loads need no branch.
    let x_len = {{ ahead(x) }};
#set loads = range((x.slots + t.workgroup - 1) // t.workgroup)
#for i in loads
    let number{{ i }} = invocation + {{ i }}u * WORKGROUP;
    let along{{ i }} = min(number{{ i }} % {{ x.row_slots }}u, (x_len - 1u) / {{ x.items }}u) * {{ x.items }}u;
    var x_at{{ i }} = x_origin + along{{ i }} * params.x_axis{{ x.run[0] }};
#for axis in x.rows
    x_at{{ i }} += min({{ coordinate("number" ~ i ~ " / " ~ x.row_slots ~ "u", x.rows, loop.index0) }}, left{{ axis }} - 1u) * params.x_axis{{ axis }};
#endfor
    let read{{ i }} = x_read(x_at{{ i }}, params.x_axis{{ x.run[0] }}, min({{ x.items }}u, x_len - along{{ i }}));
#endfor
#set words = x.items * size // 4
#for i in loads
    if number{{ i }} < {{ x.slots }}u {
#for word in range(words)
        held[padded(number{{ i }} * {{ words }}u + {{ word }}u)] =
{%- if size == 8 %} read{{ i }}[{{ word // 2 }}][{{ word % 2 }}]
{%- else %}{% for item in range(x.items) if item * size // 4 == word %}{{ " |" if not loop.first }} (read{{ i }}[{{ item }}] << {{ item * size % 4 * 8 }}u){% endfor %}
{%- endif %};
#endfor
    }
#endfor
    workgroupBarrier();

    let y_len = {{ ahead(y) }};
    for (var number = invocation; number < {{ y.slots }}u; number += WORKGROUP) {
        var y_at = y_origin;
        var row = 0u;
        var present = true;
#for axis in y.rows
        let coordinate{{ axis }} = {{ coordinate("number / " ~ y.row_slots ~ "u", y.rows, loop.index0) }};
        present &= coordinate{{ axis }} < left{{ axis }};
        y_at += coordinate{{ axis }} * params.y_axis{{ axis }};
        row += coordinate{{ axis }} * {{ t.held_strides[axis] }}u;
#endfor
        var first = number % {{ y.row_slots }}u * {{ y.items }}u;
#if t.skewed
        // Slots are whole words of the output, so that only the two ends of a run are masked.
        let skew = y_at % {{ y.items }}u;
        let end = min(first + {{ y.items }}u - skew, min(y_len, {{ y.len }}u));
        first = max(first, skew) - skew;
#else
        let end = min(first + {{ y.items }}u, y_len);
#endif
        if !present | (first >= end) { continue; }
#for item in range(y.items)
        let place{{ item }} = unforeseen({{ "min(first + " ~ item ~ "u, " ~ (y.len - 1) ~ "u)" if t.skewed else "first + " ~ item ~ "u" }});
        let element{{ item }} = held_element(row{% for axis in y.run %} + {{ coordinate("place" ~ item, y.run, loop.index0) }} * {{ t.held_strides[axis] }}u{% endfor %});
#endfor
        let values = array<{{ outputs[0].element_type }}, {{ y.items }}>(
#for item in range(y.items)
            result0(State(element{{ item }})),
#endfor
        );
#if t.skewed
        if end - first < {{ y.items }}u {
            y_write(y_at + first, 1u, end - first, values);
            continue;
        }
        // Showing that the word is whole lets the compiler drop the masks.
        y_write((y_at + first) & ~{{ y.items - 1 }}u, 1u, {{ y.items }}u, values);
#else
        y_write(y_at + first, 1u, {{ y.items }}u, values);
#endif
    }
}
