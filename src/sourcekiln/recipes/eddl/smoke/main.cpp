// Usage: eddl-smoke BACKEND
#include <dlfcn.h>
#include <eddl/apis/eddl.h>

#include <cmath>
#include <string>

#include "kiln_check.h"

static void check(const std::string &name, bool passed, const std::string &detail) {
  putchar('\n');  // EDDL leaves its progress bar on the line
  kiln_check(name.c_str(), passed, detail.c_str());
}

static bool machine_has_cuda_device() {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  return driver && reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"))(0) == 0;
}

static void check_arithmetic(int device, const std::string &where) {
  Tensor *tensor = Tensor::ones({5, 5}, device);
  tensor->mult_(2.0f);
  tensor->add_(1.0f);
  const float sum = tensor->sum();
  check("arithmetic" + where, sum == 75.0f, "2x + 1 over 25 ones sums to " + std::to_string(sum));
  delete tensor;
}

static void check_training(eddl::compserv service, const std::string &where) {
  const int samples = 32;
  Tensor *x = Tensor::zeros({samples, 3}), *y = Tensor::zeros({samples, 1});
  for (int row = 0; row < samples; ++row)
    for (int column = 0; column < 3; ++column) {
      x->ptr[row * 3 + column] = (row >> column & 1) - 0.5f;
      y->ptr[row] += (column + 1) * x->ptr[row * 3 + column];
    }
  eddl::layer input = eddl::Input({3});
  eddl::model net = eddl::Model({input}, {eddl::Dense(input, 1)});
  eddl::build(net, eddl::sgd(0.05f), {"mse"}, {"mse"}, service);
  eddl::fit(net, {x}, {y}, 8, 300);
  Tensor *predicted = eddl::predict(net, {x})[0];
  predicted->toCPU();
  float error = 0;
  for (int row = 0; row < samples; ++row) error += std::fabs(predicted->ptr[row] - y->ptr[row]) / samples;
  check("training" + where, error < 0.05f, "fits a linear function to within " + std::to_string(error));
}

int main(int argc, char **argv) {
  check_arithmetic(DEV_CPU, "");
  check_training(eddl::CS_CPU(), "");
  if (argc > 1 && std::string(argv[1]) != "cpu") {
    if (machine_has_cuda_device()) {
      check_arithmetic(DEV_GPU, " on the gpu");
      check_training(eddl::CS_GPU({1}), " on the gpu");
    } else {
      for (const char *name : {"arithmetic on the gpu", "training on the gpu"}) kiln_no_device(name, "no CUDA device");
    }
  }
  return kiln_failures != 0;
}
