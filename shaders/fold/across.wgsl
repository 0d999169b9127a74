{#
The end of on_chip.wgsl where each team takes several lines in turn, and sums the formula `across` over them for each
tap. src/plan/strategy/fold/across.rs has a sketch. A vector is one line, and the sums are one or two f32.
#}
#from "fold/load.wgsl" import values_at
#set two = operator.formulas.across.results | length == 2
#set Sums = "vec2<f32>" if two else "f32"
#set Bits = "U64" if two else "u32"

fn sums_of(terms: Across) -> {{ Sums }} {
    return {{ Sums }}(real_from_bits(terms.value0){{ ", real_from_bits(terms.value1)" if two }});
}

fn state_of(sums: {{ Sums }}) -> {{ Bits }} {
    return {{ "U64(real_bits(sums.x), real_bits(sums.y))" if two else "real_bits(sums)" }};
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    if workgroup_number(id) >= params.workgroups_per_split.value { return; }
    let place = find_place(invocation);
    let teams = params.teams_per_workgroup.value;
    let first = workgroup_number(id) * teams * params.vectors_per_team + place.team;

    var sums: array<array<{{ Sums }}, RUN>, HELD>;
    var next = hold(vector_or_first(first), place.teammate);
    for (var turn = 0u; turn < params.vectors_per_team; turn++) {
        let number = first + turn * teams;
        let busy = number < params.vectors;
#if features.strict_math
        let held = next;
        // The next line is on its way while this one is merged.
        let is_last = turn + 1u == params.vectors_per_team;
        next = hold(vector_or_first(select(number + teams, number, is_last)), place.teammate);
#else
        // Loading a line ahead would rotate variables, which only NVIDIA's compilers are trusted with.
        let held = hold(vector_or_first(number), place.teammate);
#endif
        if busy {
#for i in range(key.held)
#for tap in range(run)
            sums[{{ i }}][{{ tap }}] += sums_of({{ values_at("across", "held.loaded[" ~ i ~ "]", 0, tap) }});
#endfor
#endfor
        }
        normalize_held(vector_or_first(number), held, invocation, place, busy);
#if key.teamwork
        workgroupBarrier();
#endif
    }

    // Each team has an array of states to itself.
    let start = (workgroup_number(id) * teams + place.team){% for axis in range(key.tap_rank) %} * params.tap_axes[{{ axis }}].len{% endfor %};
#for i in range(key.held)
    let microtile{{ i }} = next.microtiles[{{ i }}];
    if microtile{{ i }}.count > 0u {
        let states = array<{{ Bits }}, RUN>({% for tap in range(run) %}state_of(sums[{{ i }}][{{ tap }}]), {% endfor %});
        partials_write(start + microtile{{ i }}.partials, params.tap_axes[0].strides.partials, microtile{{ i }}.count, states);
    }
#endfor
}
