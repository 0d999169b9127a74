{#
Loads the entries of a line, in runs, and stores its results. Each line has `params.entries` of them, which are

- its `elements`,
- those in the `blocks` that `index` names, and then those after the last whole block,
- `entries` that an earlier step has left in scratch, of which fewer may have been `listed`, or
- those that `index/partition.wgsl` makes from `indices`.
#}
#from "lib/coordinates.wgsl" import coordinates

struct Line {
    number: u32,
    entries: u32,
#if key.lines
    at: Strides,
#endif
}

#set entries_of_line = "min(listed[number], params.entries)" if "listed" in names and key.source == "entries" else "params.entries"
#if key.lines
#set tensors = operands | rejectattr("plain") | map(attribute="name") | list
{{ coordinates("coordinates_of", key.lines.rank) }}

fn line_of(number: u32) -> Line {
    let coordinates = coordinates_of(number, params.lines.lens);
    var at: Strides;
#for name in tensors
    at.{{ name }} = params.{{ name }}.origin;
#for axis in range(key.lines.rank)
    at.{{ name }} += coordinates[{{ axis }}] * params.lines.across[{{ axis }}].{{ name }};
#endfor
#endfor
    return Line(number, {{ entries_of_line }}, at);
}
#else
fn line_of(number: u32) -> Line {
    return Line(number, {{ entries_of_line }});
}
#endif

#if key.source == "entries"
fn load_run(line: Line, number: u32) -> array<{{ Entry }}, RUN> {
    let entry = entries[line.number * params.entries + min(number, params.entries - 1u)];
    return array<{{ Entry }}, RUN>(select(PADDING, entry, number < line.entries));
}
#elif key.source == "indices"
fn load_run(line: Line, number: u32) -> array<{{ Entry }}, RUN> {
    return array<{{ Entry }}, RUN>(entry_at(number));
}
#else
#set element = types[key.lines.element]
fn position_at(line: Line, place: u32) -> u32 {
#if key.source == "blocks"
    let shift = params.lines.block_shift & 31u;
    let nth = place >> shift;
    let named = index_read(line.at.index + min(nth, params.lines.kept - 1u) * params.lines.along.index, 0u, 1u)[0];
    let block = select(params.lines.whole_blocks, named, nth < params.lines.kept);
    return place + (subtract(block, nth) << shift);
#else
    return place;
#endif
}

fn load_run(line: Line, number: u32) -> array<{{ Entry }}, RUN> {
    let place = min(number, (params.entries - 1u) / RUN) * RUN;
    let count = min(RUN, params.entries - place);
    let first = position_at(line, place);
    let elements = x_read(line.at.x + first * params.lines.along.x, params.lines.along.x, count);
    var run: array<{{ Entry }}, RUN>;
#for pair in range(key.run) | batch(2)
#if element.float and element.size == 2 and pair | length == 2
    let keys{{ pair[0] }} = min(paired_keys(elements[{{ pair[0] }}], elements[{{ pair[1] }}]), vec2(TIED_NAN));
    run[{{ pair[0] }}] = entry_of(keys{{ pair[0] }}.x, first + {{ pair[0] }}u);
    run[{{ pair[1] }}] = entry_of(keys{{ pair[0] }}.y, first + {{ pair[1] }}u);
#else
#for i in pair
    run[{{ i }}] = entry_of(tying_key(elements[{{ i }}]), first + {{ i }}u);
#endfor
#endif
#endfor
    if (number + 1u) * RUN > params.entries {
#for i in range(key.run)
        run[{{ i }}] = select(run[{{ i }}], PADDING, number * RUN + {{ i }}u >= params.entries);
#endfor
    }
    return run;
}
#endif

// The runs `first`, `first + step` and so on.
fn load_held(line: Line, first: u32, step: u32) -> array<{{ Entry }}, HELD> {
#for run in range(key.held // key.run)
    let run{{ run }} = load_run(line, first + {{ run }}u * step);
#endfor
    return array<{{ Entry }}, HELD>(
#for i in range(key.held)
        run{{ i // key.run }}[{{ i % key.run }}],
#endfor
    );
}
#if key.lines and "y1" in tensors

// Stores the element that has this `rank` in its line, and its position.
fn store_result(line: Line, rank: u32, entry: Entry) {
    let position = position_of(entry);
#if "y" in tensors
    var element = element_of(key_in(entry));
#if types[key.lines.element].float
    if is_ambiguous(key_in(entry)) {
        let nth = position % RUN;
        let run = x_read(line.at.x + (position - nth) * params.lines.along.x, params.lines.along.x, nth + 1u);
#for i in range(key.run)
        element = select(element, run[{{ i }}], nth == {{ i }}u);
#endfor
    }
#endif
    y_write(line.at.y + rank * params.lines.along.y, 0u, 1u, array<{{ types[key.lines.element].bits }}, 1>(element));
#endif
#if "x1" in tensors
    let reported = x1_read(line.at.x1 + position * params.lines.along.x1, 0u, 1u)[0];
#else
    let reported = u64_add(params.lines.first_position, U64(position, 0u));
#endif
    y1_write(line.at.y1 + rank * params.lines.along.y1, 0u, 1u, {{ "array<U64, 1>(reported)" if key.lines.long_positions else "array<u32, 1>(reported.x)" }});
}
#endif
