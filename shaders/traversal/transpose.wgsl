{#
A copy whose input runs `across` and whose output runs `down`. An invocation turns one small patch in its registers.
Neighbours cover a band of patches across and then go down, so that both reads and writes fill whole sectors.
#}
#set t = traversal
const ACROSS = {{ t.across }}u;
const DOWN = {{ t.down }}u;

@compute @workgroup_size({{ t.workgroup }})
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let number = workgroup_number(id) * {{ t.workgroup }}u + invocation;
    let in_band = divide(number, params.band);
    let row = divide(in_band.quotient, params.rows);
    let band = divide(row.quotient, params.bands);
    let across = (band.remainder * params.band.value + in_band.remainder) * ACROSS;
    let down = row.remainder * DOWN;
    if (number >= params.patches) | (across >= params.across_len) { return; }
    var x_at = params.x_origin + across * params.x_across + down * params.x_down;
    var y_at = params.y_origin + across * params.y_across + down * params.y_down;
    var outer = Division(band.quotient, 0u);
#for axis in range(t.outer_rank)
    outer = divide(outer.quotient, params.outer{{ axis }}_len);
    x_at += outer.remainder * params.x_outer{{ axis }};
    y_at += outer.remainder * params.y_outer{{ axis }};
#endfor
    let width = {{ "min(ACROSS, params.across_len - across)" if t.ragged_across else "ACROSS" }};
    let height = {{ "min(DOWN, params.down_len - down)" if t.ragged_down else "DOWN" }};
#for row in range(t.down)
    let row{{ row }} = x_read(x_at + min({{ row }}u, height - 1u) * params.x_down, params.x_across, width);
#endfor
#for column in range(t.across)
    if {{ column }}u < width {
        y_write(y_at + {{ column }}u * params.y_across, params.y_down, height, array<{{ outputs[0].element_type }}, DOWN>(
#for row in range(t.down)
            result0(State(row{{ row }}[{{ column }}])),
#endfor
        ));
    }
#endfor
}
