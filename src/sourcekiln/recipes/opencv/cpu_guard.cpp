// Compiled into libopencv_core. OpenCV checks the CPU too, but only after other initialisers have used its instructions.
#include <cpuid.h>
#include <stdio.h>
#include <stdlib.h>

namespace {
enum Register { EAX, EBX, ECX, EDX };
struct Feature {
  const char *name;
  bool compiled_in;
  unsigned leaf;
  Register where;
  unsigned mask;
};

// The compiler defines __NAME__ as 1 for each instruction set that it may use.
#define TEXT(macro) #macro
#define IS_ONE(macro) (sizeof TEXT(macro) == 2)
#define FEATURE(name, leaf, where, bit) {#name, IS_ONE(__##name##__), leaf, where, 1u << bit}
const Feature kFeatures[] = {
    FEATURE(SSE3, 1, ECX, 0),           FEATURE(SSSE3, 1, ECX, 9),           FEATURE(SSE4_1, 1, ECX, 19),
    FEATURE(SSE4_2, 1, ECX, 20),        FEATURE(POPCNT, 1, ECX, 23),         FEATURE(MOVBE, 1, ECX, 22),
    FEATURE(AVX, 1, ECX, 28),           FEATURE(F16C, 1, ECX, 29),           FEATURE(FMA, 1, ECX, 12),
    FEATURE(BMI, 7, EBX, 3),            FEATURE(AVX2, 7, EBX, 5),            FEATURE(BMI2, 7, EBX, 8),
    FEATURE(AVX512F, 7, EBX, 16),       FEATURE(AVX512DQ, 7, EBX, 17),       FEATURE(AVX512IFMA, 7, EBX, 21),
    FEATURE(AVX512CD, 7, EBX, 28),      FEATURE(AVX512BW, 7, EBX, 30),       FEATURE(AVX512VL, 7, EBX, 31),
    FEATURE(AVX512VBMI, 7, ECX, 1),     FEATURE(AVX512VBMI2, 7, ECX, 6),     FEATURE(GFNI, 7, ECX, 8),
    FEATURE(AVX512VNNI, 7, ECX, 11),    FEATURE(AVX512BITALG, 7, ECX, 12),   FEATURE(AVX512VPOPCNTDQ, 7, ECX, 14),
    FEATURE(AVX512FP16, 7, EDX, 23),    FEATURE(LZCNT, 0x80000001, ECX, 5),
};

// It runs before the library's other initialisers, and itself uses only what every x86-64 has.
__attribute__((constructor(101), target("no-sse3,no-popcnt,no-movbe,no-lzcnt,no-bmi,no-bmi2"))) void require_cpu() {
  bool lacks_any = false;
  for (const Feature &feature : kFeatures) {
    unsigned answer[4];
    __cpuid(feature.leaf & 0x80000000, answer[EAX], answer[EBX], answer[ECX], answer[EDX]);
    const bool has_leaf = answer[EAX] >= feature.leaf;
    __cpuid_count(feature.leaf, 0, answer[EAX], answer[EBX], answer[ECX], answer[EDX]);
    if (!feature.compiled_in || (has_leaf && answer[feature.where] & feature.mask)) continue;
    fprintf(stderr, "%s %s", lacks_any ? "," : "error: this OpenCV was built for another CPU; this one lacks", feature.name);
    lacks_any = true;
  }
  if (!lacks_any) return;
  fputs("\nhelp:  build it for this machine, or for all with -o cpu=any\n", stderr);
  _Exit(1);
}
}  // namespace
