// Finds the builds of the kernels that the processor can run.
#include "core.hpp"

#ifdef BOXSIEVE_X86
#include <cpuid.h>
#endif

namespace boxsieve {

namespace baseline {
extern const Kernels kernels;
}
namespace avx2 {
extern const Kernels kernels;
}
namespace avx512 {
extern const Kernels kernels;
}

std::vector<const Kernels*> supported_kernels() {
    std::vector<const Kernels*> found;
#ifdef BOXSIEVE_X86
    // Asked directly, since __builtin_cpu_supports needs a runtime library that clang-cl doesn't link.
    const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
    constexpr unsigned kYmmState = 0x06, kZmmState = 0xe6;
    unsigned eax, ebx, ecx, edx, saved_state = 0;
    if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) && has(ecx, bit_OSXSAVE | bit_AVX | bit_POPCNT))
        __asm__ volatile("xgetbv" : "=a"(saved_state), "=d"(edx) : "c"(0));
    const bool has_avx2 = has(saved_state, kYmmState) && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
                          has(ebx, bit_AVX2 | bit_BMI | bit_BMI2);
    if (has_avx2 && has(saved_state, kZmmState) &&
        has(ebx, bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ))
        found.push_back(&avx512::kernels);
    if (has_avx2) found.push_back(&avx2::kernels);
#endif
    found.push_back(&baseline::kernels);
    return found;
}

}  // namespace boxsieve
