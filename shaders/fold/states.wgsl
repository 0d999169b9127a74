{# The states of the items of a vector. -#}
fn identities() -> array<State, ITEMS> {
    return array<State, ITEMS>({% for item in range(key.items) %}identity(), {% endfor %});
}

fn combine_items(a: array<State, ITEMS>, b: array<State, ITEMS>) -> array<State, ITEMS> {
    return array<State, ITEMS>(
#for item in range(key.items)
        combine(a[{{ item }}], b[{{ item }}]),
#endfor
    );
}
