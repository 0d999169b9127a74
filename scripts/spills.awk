# Reads the statistics that Mesa's compilers print during the test `mesa_compiles_every_family`.
# Fails if a kernel has none, or keeps anything in scratch memory, which is where registers are spilled to.

function measure(scratch_bytes) {
  # The driver's own shaders come before or after a kernel's.
  if (kernel == "") return
  if (scratch_bytes > 0) {
    print "spills " scratch_bytes " bytes: " kernel
    spilling++
  }
  measured++
  kernel = ""
}

/^kernel / { kernel = $0; kernels++ }
# AMD's compiler.
/^Scratch size: / { measure($3 + 0) }
# Apple's.
/^CS shader: / && match($0, /[0-9]+ scratch/) { measure(substr($0, RSTART, RLENGTH) + 0) }

END {
  printf "%d of %d kernels were measured, and %d spill\n", measured, kernels, spilling
  exit kernels == 0 || measured < kernels || spilling > 0
}
