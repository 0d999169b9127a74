{# Folds the bid of each index into its cell in scratch. #}
#include "index/bid.wgsl"
#set kind = operator.kind.name
#set fold = "atomicAdd" if kind == "integer" else "atomicMax"

#if "floors" in bound
// No more than the cell holds. The floors are few enough to stay in the nearest cache, which atomics pass by.
fn floor_of(cell: u32) -> u32 {
    let block = cell >> params.floor_shift;
    return select(0u, floors[min(block, params.floors - 1u)], block < params.floors);
}

#endif
// Atomics on one address queue up, so a workgroup first pools its bids for the cells that get a desk here.
var<workgroup> owners: array<atomic<u32>, WORKGROUP>;
var<workgroup> pools: array<atomic<u32>, WORKGROUP>;

// Workgroups hash differently, so that two busy cells do not meet in all of them. The top byte names the desk.
fn desk_of(cell: u32, first: u32) -> u32 {
    let multiplier = (first / WORKGROUP * 2u + 1u) * 0x9e3779b9u;
    return (cell * multiplier) >> 24u;
}

fn visit(first: u32, end: u32) {
{{ look_up() }}
#for i in range(t.batch)
    let cell{{ i }} = slot{{ i }}.cells + found{{ i }}.cells;
    let desk{{ i }} = desk_of(cell{{ i }}, first);
#if kind == "cast"
    let offer{{ i }} = slot{{ i }}.order + 1u;
#else
    let offer{{ i }} = bid_of(lift(source_read(slot{{ i }}.source, 0u, 1u), 1u, Count(), Count()));
#endif
    var bid{{ i }} = select(0u, offer{{ i }}, slot{{ i }}.present & found{{ i }}.inside);
#if "floors" in bound
    if bid{{ i }} <= floor_of(cell{{ i }}) { bid{{ i }} = 0u; }
#endif
#endfor
    atomicStore(&pools[first % WORKGROUP], 0u);
    atomicStore(&owners[desk0], cell0);
    workgroupBarrier();
#for i in range(t.batch)
    // A desk that nobody took holds anything, but the same for all who look.
    let pooled{{ i }} = bid{{ i }} != 0u && atomicLoad(&owners[desk{{ i }}]) == cell{{ i }};
    if pooled{{ i }} { {{ fold }}(&pools[desk{{ i }}], bid{{ i }}); }
#endfor
    workgroupBarrier();
#for i in range(t.batch)
    if pooled{{ i }} { bid{{ i }} = atomicExchange(&pools[desk{{ i }}], 0u); }
#endfor
#if "floors" in bound
#for i in range(t.batch)
    // By now most bids lose, and looking is cheaper than bidding.
    var known{{ i }} = 0u;
    if bid{{ i }} != 0u { known{{ i }} = atomicLoad(&cells[cell{{ i }}]); }
#endfor
#endif
#for i in range(t.batch)
    if bid{{ i }} > {{ "known" ~ i if "floors" in bound else "0u" }} { {{ fold }}(&cells[cell{{ i }}], bid{{ i }}); }
#endfor
{{ check_all() -}}
}
