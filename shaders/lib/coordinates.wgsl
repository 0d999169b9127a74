{# Defines the function `name`, which splits a number into its coordinates in a box. Axis 0 varies fastest. #}
#macro coordinates(name, rank)
fn {{ name }}(number: u32, lens: array<Divisor, {{ rank }}>) -> array<u32, {{ rank }}> {
    var at: array<u32, {{ rank }}>;
    var rest = Division(number, 0u);
#for axis in range(rank - 1)
    rest = divide(rest.quotient, lens[{{ axis }}]);
    at[{{ axis }}] = rest.remainder;
#endfor
    at[{{ rank - 1 }}] = rest.quotient;
    return at;
}
#endmacro
