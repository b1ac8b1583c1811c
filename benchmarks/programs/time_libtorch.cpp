#include <ATen/ops/conv2d.h>
#include <ATen/ops/matmul.h>
#include <ATen/ops/randn.h>

#include "fastest.hpp"

int main() {
  const auto square = at::randn({1024, 1024});
  const auto images = at::randn({8, 64, 56, 56}), filters = at::randn({64, 64, 3, 3});
  fastest("matmul", [&] { at::matmul(square, square); });
  fastest("convolution", [&] { at::conv2d(images, filters); });
}
