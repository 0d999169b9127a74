//! Types. Those in buffers are laid out as in WGSL.

use naga::{AddressSpace, ArraySize, Handle, Scalar, Type, TypeInner};

use super::{Shader, own_name, refuse, variant};
use crate::Result;

impl Shader<'_> {
    pub fn type_name(self, handle: Handle<Type>) -> Result<String> {
        match &self.module.types[handle] {
            Type { name, inner: TypeInner::Struct { .. } } => Ok(own_name(name)),
            Type { inner, .. } => self.spell(inner),
        }
    }

    /// The name of any type but a struct.
    pub fn spell(self, ty: &TypeInner) -> Result<String> {
        Ok(match *ty {
            TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => scalar_name(scalar)?.into(),
            TypeInner::Vector { size, scalar } => format!("vec<{}, {}>", scalar_name(scalar)?, size as u8),
            TypeInner::Array { base, size: ArraySize::Constant(len), .. } => {
                format!("array<{}, {len}>", self.type_name(base)?)
            }
            TypeInner::Pointer { base, .. } => format!("{} &", self.type_name(base)?),
            ref other => return refuse(format!("the type {}", variant(other))),
        })
    }

    pub fn struct_definitions(self) -> Result<String> {
        let mut code = String::new();
        for (handle, ty) in self.module.types.iter() {
            let TypeInner::Struct { members, span } = &ty.inner else { continue };
            let name = own_name(&ty.name);
            code += &format!("struct {name} {{\n");
            for member in members {
                code += &format!("    {} {};\n", self.type_name(member.ty)?, own_name(&member.name));
            }
            code += "};\n";
            // Elsewhere the layout is free, and can differ: WGSL puts a scalar in the gap after a vec3.
            if self.is_in_a_buffer(handle) {
                code += &format!("static_assert(sizeof({name}) == {span}, \"not the layout of WGSL\");\n");
            }
        }
        Ok(code)
    }

    fn is_in_a_buffer(self, part: Handle<Type>) -> bool {
        self.module.global_variables.iter().any(|(_, global)| {
            matches!(global.space, AddressSpace::Uniform | AddressSpace::Storage { .. }) && self.has(global.ty, part)
        })
    }

    fn has(self, whole: Handle<Type>, part: Handle<Type>) -> bool {
        match &self.module.types[whole].inner {
            _ if whole == part => true,
            TypeInner::Array { base, .. } => self.has(*base, part),
            TypeInner::Struct { members, .. } => members.iter().any(|member| self.has(member.ty, part)),
            _ => false,
        }
    }
}

pub(super) fn scalar_name(scalar: Scalar) -> Result<&'static str> {
    Ok(match scalar {
        Scalar::BOOL => "bool",
        Scalar::I32 => "i32",
        Scalar::U32 => "u32",
        Scalar::I64 => "i64",
        Scalar::U64 => "u64",
        Scalar::F32 => "f32",
        Scalar::F64 => "f64",
        Scalar { kind, width } => return refuse(format!("the type {kind:?} of {width} bytes")),
    })
}
