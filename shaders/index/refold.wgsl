{#
The shrunk sums of "lib/total.wgsl" would crowd the loads out of the registers. So only the plain sums of `fold_range`
are used, which makes the others dead code, and the rare item that is not finite is folded again by itself.

FXC cannot index an array in registers by a variable, so such an item is selected.
#}
fn item_of(row: array<{{ types[operator.input].bits }}, ITEMS>, item: u32) -> Input {
    var element = row[0];
#for i in range(1, key.items)
    element = select(element, row[{{ i }}], item == {{ i }}u);
#endfor
    return element;
}

// As `fold_range`, for one item and one value at a time.
fn fold_item(point: Point, start: u32, end: u32, item: u32) -> State {
    var state = identity();
    var ends = ends_of(start, end, 0u);
    for (var done = 0u; done < ends.count; done++) {
        let source = item_of(nth_row(point, ends, done), item);
        let run = {{ Run }}({% for i in range(run) %}source, {% endfor %});
        state = combine(state, lift(run, 1u, Count(), Count()));
    }
#if key.fold.has_tree
    var first_node = 0u;
    var nodes = params.entries / ARITY;
    for (var level = 1u; ends.inner_start < ends.inner_end; level++) {
        ends = ends_of(ends.inner_start, ends.inner_end, level);
        for (var done = 0u; done < ends.count; done++) {
            state = combine(state, partials[partial_at(point, first_node + nth_of(ends, done), item)]);
        }
        first_node += nodes;
        nodes /= ARITY;
    }
#endif
    return state;
}

// A bit for each of `values` that is not finite. Usually their sum shows that there is none.
fn not_finite(values: array<Value, ITEMS>) -> u32 {
    var sum = values[0];
#for item in range(1, key.items)
    sum += values[{{ item }}];
#endfor
    var items = 0u;
    if !value_is_finite(sum) {
#for item in range(key.items)
        items |= select(1u << {{ item }}u, 0u, value_is_finite(values[{{ item }}]));
#endfor
    }
    return items;
}

// The states of a range, for a later pass.
fn range_states(point: Point, start: u32, end: u32) -> array<State, ITEMS> {
    var states = fold_range(point, start, end);
    var sums: array<Value, ITEMS>;
#for item in range(key.items)
    sums[{{ item }}] = states[{{ item }}].sum.plain;
    states[{{ item }}].sum = total_of(sums[{{ item }}]);
#endfor
    var again = not_finite(sums);
    for (var item = 0u; again != 0u; item++) {
        let finite = (again & 1u) == 0u;
        again >>= 1u;
        if finite { continue; }
        let state = fold_item(point, start, end, item);
#for i in range(key.items)
        if item == {{ i }}u { states[{{ i }}] = state; }
#endfor
    }
    return states;
}
