#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>

template <typename Call>
void fastest(const char *name, Call call) {
  double best = 1e9;
  for (int repeat = 0; repeat < 30; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    call();
    best = std::min(best, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::printf("ours\t%s\t%f\n", name, best);
}
