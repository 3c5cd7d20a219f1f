// Compiled once for each instruction set, into the namespace that BOXSIEVE_ISA names.
#include "head.hpp"
#include "head_masks.hpp"
#include "pairwise.hpp"
#include "pipeline.hpp"

#define BOXSIEVE_QUOTE(name) #name
#define BOXSIEVE_NAME(name) BOXSIEVE_QUOTE(name)

namespace boxsieve::BOXSIEVE_ISA {

template <class T>
constexpr TypedKernels<T> kTyped{run_program<T>, run_on_head<T>, pairwise_overlaps<T>, estimate_angles<T>};

extern const Kernels kernels;
const Kernels kernels{BOXSIEVE_NAME(BOXSIEVE_ISA), kTyped<float>, kTyped<double>, paint_masks,
                      describe_boxes};

}  // namespace boxsieve::BOXSIEVE_ISA
