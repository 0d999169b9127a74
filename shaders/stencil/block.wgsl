{# Where a block lies in each operand, and which of its taps and results are real. #}
struct Block {
    position: Count,
#for x in operands
    {{ x.name }}: u32,
#endfor
#for j in range(rank)
    // The taps from `start` on are real if they lie below `end`, which one before the tile does not, as it wraps.
    start{{ j }}: u32,
    end{{ j }}: u32,
    results{{ j }}: u32,
#endfor
}

fn find_block(index: u32) -> Block {
    var block: Block;
    var rest = Division(index, 0u);
    block.position = params.position_origin;
#for x in operands
    block.{{ x.name }} = params.{{ x.name }}.origin;
#endfor
#for line in t.lines
#set j = loop.index0
    rest = {{ "Division(0u, rest.quotient)" if loop.last else "divide(rest.quotient, params.line" ~ j ~ "_blocks)" }};
    let number{{ j }} = rest.remainder;
    let result{{ j }} = number{{ j }} * {{ line.results | length }}u;
    block.results{{ j }} = {{ "min(params.line" ~ j ~ "_len - result" ~ j ~ ", " ~ line.results | length ~ "u)" if line.ragged else line.results | length ~ "u" }};
#for x in operands[1:]
    block.{{ x.name }} += result{{ j }} * params.{{ x.name }}_line{{ j }};
#endfor
#endfor
#for line in t.lines
#set j = loop.index0
    let moved{{ j }} = number{{ j }} * params.line{{ j }}_travel;
    block.start{{ j }} = params.line{{ j }}_origin + moved{{ j }};
    block.end{{ j }} = params.line{{ j }}_extent;
    block.x += moved{{ j }} * params.x_line{{ j }};
#if not t.positions_in_window
    block.position = count_add(block.position, count_times(params.position_line{{ j }}, moved{{ j }}));
#endif
#endfor
    return block;
}
