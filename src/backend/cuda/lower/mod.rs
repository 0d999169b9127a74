//! WGSL to CUDA C++, through naga's IR. It covers what our shaders use and refuses the rest by name.
//!
//! A shader becomes the struct `Shader`: its bindings are the members and its functions the methods. The shader's own
//! names end in `_` or a number, which keeps them apart from those of C++ and of the prelude.

mod expression;
mod function;
mod scalar;
#[cfg(test)]
mod tests;
mod types;

use std::fmt::Debug;

use naga::valid::{Capabilities, FunctionInfo, ModuleInfo, ValidationFlags, Validator};
use naga::{
    AddressSpace, ArraySize, Binding, BuiltIn, Expression, Function, FunctionArgument, Handle, Module, StorageAccess,
    TypeInner,
};

use crate::{Error, Result};
use expression::Scope;

/// What the lowered code needs before it.
pub(super) const PRELUDE: &str = include_str!("prelude.cuh");

/// A thread that requests more than this at once takes so many registers that too few threads run.
const EAGERLY_LOADED_BYTES: u32 = 448;

/// Every multiprocessor has so many registers, and runs so many blocks at once if those allow it.
const REGISTERS: u32 = 1 << 16;
const MOST_BLOCKS: u32 = 16;

/// How a kernel takes its arguments.
#[derive(Clone, Copy)]
pub(super) enum Signature {
    /// The uniform parameters by value and then, for each buffer, an address and the index of the last element.
    Own,
    /// The address of each buffer, and then one struct of the parameters and those indices.
    Exported,
}

pub(crate) struct Lowered {
    pub code: String,
    pub threads: u32,
    pub buffers: Vec<BufferArgument>,
}

pub(crate) struct BufferArgument {
    /// Its place among the storage bindings of a dispatch. Those that the shader never uses are left out.
    pub binding: usize,
    pub element_bytes: u64,
}

/// Lowers the one entry point of `wgsl` to the kernel `name`.
pub(super) fn lower(wgsl: &str, name: &str, most_registers: Option<u32>, signature: Signature) -> Result<Lowered> {
    let invalid = |message: String| Error::Driver(format!("a shader is invalid: {message}").into());
    let validate = |module: &Module| {
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(module);
        info.map_err(|error| invalid(error.emit_to_string(wgsl)))
    };
    let mut module = naga::front::wgsl::parse_str(wgsl).map_err(|error| invalid(error.emit_to_string(wgsl)))?;
    validate(&module)?;
    naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
    Shader { info: &validate(&module)?, module: &module }.kernel(name, most_registers, signature)
}

#[derive(Clone, Copy)]
struct Shader<'a> {
    module: &'a Module,
    info: &'a ModuleInfo,
}

impl Shader<'_> {
    fn kernel(self, name: &str, most_registers: Option<u32>, signature: Signature) -> Result<Lowered> {
        let [entry] = &self.module.entry_points[..] else { return refuse("a module without exactly one entry point") };
        let mut code = self.struct_definitions()?;
        let (mut members, mut uniform, mut pointers, mut buffers) = (String::new(), None, vec![], vec![]);
        let mut globals = Vec::from_iter(self.module.global_variables.iter().map(|(_, global)| global));
        globals.sort_by_key(|global| global.binding);
        for global in globals {
            let (name, binding) = (own_name(&global.name), global.binding.map(|it| (it.group, it.binding as usize)));
            match (global.space, binding, &self.module.types[global.ty].inner) {
                (AddressSpace::WorkGroup, ..) => {
                    code += &format!("__shared__ {} {name};\n", self.type_name(global.ty)?)
                }
                (AddressSpace::Uniform, Some((0, 0)), _) => {
                    let ty = self.type_name(global.ty)?;
                    members += &format!("const {ty} &{name};\n");
                    uniform = Some((ty, name));
                }
                (
                    AddressSpace::Storage { access },
                    Some((0, binding @ 1..)),
                    &TypeInner::Array { base, size: ArraySize::Dynamic, stride },
                ) => {
                    // Not `__restrict__`, which would let loads pass the wait for the previous kernel.
                    let constant = if access.contains(StorageAccess::STORE) { "" } else { "const " };
                    let element = format!("{constant}{}", self.type_name(base)?);
                    members += &format!("buffer<{element}> {name};\n");
                    pointers.push((element, name));
                    buffers.push(BufferArgument { binding: binding - 1, element_bytes: stride.into() });
                }
                _ => return refuse(format!("the {} variable `{name}`", variant(&global.space))),
            }
        }

        code += &format!("\nstruct Shader {{\n{members}");
        let functions = self.module.functions.iter().map(|(handle, function)| (function, &self.info[handle]));
        for (function, info) in functions.chain([(&entry.function, self.info.get_entry_point(0))]) {
            code += &Scope { shader: self, function: Some((function, info)) }.definition(function)?;
        }
        let [threads, 1, 1] = entry.workgroup_size else { return refuse("a workgroup of several dimensions") };
        let Some(uniform) = uniform else { return refuse("a shader without parameters") };
        let Arguments { definitions, parameters, values } = signature.arguments(&uniform, &pointers);
        let (parameters, values, main) =
            (parameters.join(",\n    "), values.join(", "), own_name(&entry.function.name));
        let built_ins = join(entry.function.arguments.iter().map(|argument| built_in(argument, threads)))?;
        // Unless it is told that one block at a time will do, the compiler saves registers by delaying loads.
        let eager = self.loaded_bytes(&entry.function, self.info.get_entry_point(0)) <= EAGERLY_LOADED_BYTES;
        let blocks = most_registers.map(|each| REGISTERS / (each * threads));
        let blocks =
            blocks.or(eager.then_some(1)).map_or(String::new(), |blocks| format!(", {}", blocks.min(MOST_BLOCKS)));
        code += &format!(
            "}};\n\n{definitions}extern \"C\" __global__ void __launch_bounds__({threads}{blocks}) {name}(\n    {parameters}\n) {{\n    \
             follow_previous_kernel();\n    Shader{{{values}}}.{main}({built_ins});\n}}\n"
        );
        Ok(Lowered { code, threads, buffers })
    }

    /// What a function and those whose results it uses read from storage, counting each loop once.
    fn loaded_bytes(self, function: &Function, info: &FunctionInfo) -> u32 {
        let ty = |id: Handle<Expression>| info[id].ty.inner_with(&self.module.types);
        let bytes = function.expressions.iter().map(|(id, expression)| match *expression {
            Expression::Load { pointer }
                if matches!(ty(pointer).pointer_space(), Some(AddressSpace::Storage { .. })) =>
            {
                ty(id).size(self.module.to_ctx())
            }
            Expression::CallResult(callee) => self.loaded_bytes(&self.module.functions[callee], &self.info[callee]),
            _ => 0,
        });
        bytes.sum()
    }
}

/// The C++ through which a kernel's arguments reach the members of `Shader`.
struct Arguments {
    definitions: String,
    parameters: Vec<String>,
    values: Vec<String>,
}

impl Signature {
    /// The uniform is given by its type and name, and each pointer by the type of its elements and its name.
    fn arguments(self, (ty, uniform): &(String, String), pointers: &[(String, String)]) -> Arguments {
        let (mut parameters, mut values) = match self {
            Self::Own => (vec![format!("const {ty} {uniform}")], vec![uniform.clone()]),
            Self::Exported => (Vec::new(), vec!["tail.uniform".into()]),
        };
        for (at, (element, name)) in pointers.iter().enumerate() {
            let (parameter, last) = match self {
                Self::Own => (format!("{element} *{name}, u32 {name}last"), format!("{name}last")),
                Self::Exported => (format!("{element} *{name}"), format!("tail.last[{at}]")),
            };
            parameters.push(parameter);
            values.push(format!("{{{name}, {last}}}"));
        }
        let mut definitions = String::new();
        if let Self::Exported = self {
            definitions = format!("struct Tail {{ {ty} uniform; u32 last[{}]; }};\n\n", pointers.len());
            parameters.push("const Tail tail".into());
        }
        Arguments { definitions, parameters, values }
    }
}

fn built_in(argument: &FunctionArgument, threads: u32) -> Result<String> {
    match &argument.binding {
        Some(Binding::BuiltIn(BuiltIn::WorkGroupId)) => Ok("{blockIdx.x, blockIdx.y, blockIdx.z}".into()),
        Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex)) => Ok("threadIdx.x".into()),
        Some(Binding::BuiltIn(BuiltIn::GlobalInvocationId)) => {
            Ok(format!("{{blockIdx.x * {threads}u + threadIdx.x, blockIdx.y, blockIdx.z}}"))
        }
        Some(Binding::BuiltIn(other)) => refuse(format!("the built-in value {other:?}")),
        _ => refuse("an argument of the entry point that is not a built-in value"),
    }
}

fn own_name(name: &Option<String>) -> String {
    format!("{}_", name.as_deref().unwrap_or("unnamed"))
}

fn join(items: impl IntoIterator<Item = Result<String>>) -> Result<String> {
    Ok(items.into_iter().collect::<Result<Vec<_>>>()?.join(", "))
}

fn refuse<T>(what: impl AsRef<str>) -> Result<T> {
    Err(Error::Driver(format!("the lowering to CUDA does not cover {}", what.as_ref()).into()))
}

/// The name of an enum's variant.
fn variant(value: &impl Debug) -> String {
    format!("{value:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
}
