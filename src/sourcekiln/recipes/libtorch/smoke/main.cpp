// Usage: libtorch-smoke BACKEND [onednn]
#include <ATen/Version.h>
#include <ATen/record_function.h>
#include <torch/torch.h>
#include <torch/version.h>

#include <set>
#include <string>

#include "kiln_check.h"

static void check(const std::string &name, bool passed, const std::string &detail) {
  kiln_check(name.c_str(), passed, detail.c_str());
}

static void check_matmul(torch::Device device, const std::string &where) {
  const auto left = torch::arange(1, 7, torch::kFloat).reshape({2, 3}).to(device);
  const auto expected = torch::tensor({{14.f, 32.f}, {32.f, 77.f}});
  check("matmul" + where, torch::matmul(left, left.t()).cpu().equal(expected), "[[14, 32], [32, 77]]");
}

// A BLAS returns a complex number in one of two ways, and the wrong one gives zero in silence.
static void check_complex_dot(torch::Device device, const std::string &where) {
  const auto one = torch::view_as_complex(torch::tensor({{1., 2.}, {3., 4.}})), other = one + c10::complex<double>(4, 4);
  bool right = true;
  for (const auto type : {torch::kComplexFloat, torch::kComplexDouble}) {
    const auto left = one.to(device, type), later = other.to(device, type);
    right &= left.dot(later).item<c10::complex<double>>() == c10::complex<double>(-18, 68);
    right &= left.vdot(later).item<c10::complex<double>>() == c10::complex<double>(70, -8);
  }
  check("complex dot" + where, right, "-18+68i, and 70-8i with the conjugate");
}

static void check_autograd(torch::Device device, const std::string &where) {
  const auto x = torch::tensor({1.f, 2.f, 3.f}).to(device).requires_grad_();
  x.pow(3).sum().backward();
  check("autograd" + where, x.grad().cpu().allclose(torch::tensor({3.f, 12.f, 27.f})), "the slope of x^3 at 1, 2, 3");
}

static void check_convolution(torch::Device device, const std::string &where) {
  const auto image = torch::arange(16, torch::kFloat).reshape({1, 1, 4, 4}).to(device);
  const auto sums = torch::conv2d(image, torch::ones({1, 1, 3, 3}).to(device)).cpu().flatten();
  check("convolution" + where, sums.allclose(torch::tensor({45.f, 54.f, 81.f, 90.f})), "3x3 sums of a 4x4 ramp");
}

// PyTorch picks a convolution's library call by call, so this watches which one it takes.
static void check_onednn() {
  static std::set<std::string> called;
  torch::manual_seed(1);
  const auto images = torch::randn({2, 8, 16, 16}), filters = torch::randn({8, 8, 3, 3});
  const auto watching = at::addThreadLocalCallback(
      at::RecordFunctionCallback([](const at::RecordFunction &call) -> std::unique_ptr<at::ObserverContext> {
        called.insert(call.name());
        return nullptr;
      }));
  const auto result = torch::conv2d(images, filters);
  at::removeCallback(watching);
  const auto in_doubles = torch::conv2d(images.to(torch::kDouble), filters.to(torch::kDouble));  // oneDNN has none
  const double error = (result - in_doubles).abs().max().item<double>();
  const bool used = called.count("aten::mkldnn_convolution");
  check("onednn", used && error < 1e-3,
        c10::str("a convolution ", used ? "ran in" : "passed over", " oneDNN, and is within ", error, " of PyTorch's own"));
}

static void check_training(torch::Device device, const std::string &where) {
  torch::manual_seed(1);
  const auto wanted = torch::tensor({{1.f, 2.f, 3.f}}).to(device);
  const auto x = torch::randn({64, 3}).to(device), y = x.mm(wanted.t());
  torch::nn::Linear model(3, 1);
  model->to(device);
  torch::optim::SGD optimizer(model->parameters(), 0.1);
  for (int step = 0; step < 200; ++step) {
    optimizer.zero_grad();
    torch::mse_loss(model(x), y).backward();
    optimizer.step();
  }
  const float error = (model->weight - wanted).abs().max().item<float>();
  check("training" + where, error < 0.01f, c10::str("learned the weights 1, 2, 3 to within ", error));

  torch::save(model, "model.pt");
  torch::nn::Linear loaded(3, 1);
  torch::load(loaded, "model.pt", device);
  check("save and load" + where, loaded(x).equal(model(x)), "the loaded model gives the same outputs");
}

static void check_all(torch::Device device, const std::string &where) {
  for (auto *each : {check_matmul, check_complex_dot, check_autograd, check_convolution, check_training}) each(device, where);
}

int main(int argc, char **argv) {
  const std::string backend = argc > 1 ? argv[1] : "cpu";
  const bool has_cuda = at::detail::getCUDAHooks().hasCUDART();
  check("build", has_cuda == (backend != "cpu"),
        c10::str(TORCH_VERSION, has_cuda ? " with" : " without", " CUDA; ", at::get_cpu_capability(), " kernels, ",
                 at::get_num_threads(), " thread(s)"));
  check_all(torch::kCPU, "");
  if (argc > 2) check_onednn();
  if (backend == "cpu") return kiln_failures != 0;

  if (backend == "cudnn") check("cudnn build", at::detail::getCUDAHooks().compiledWithCuDNN(), "compiled with cuDNN");
  if (torch::cuda::is_available()) {
    check_all(torch::kCUDA, " on the gpu");
    // Without cuDNN, the convolution above would take PyTorch's own kernel and still be right.
    if (backend == "cudnn")
      check("cudnn on the gpu", torch::cudnn_is_acceptable(torch::ones({1, 1, 4, 4}).to(torch::kCUDA)),
            c10::str("convolutions use cuDNN ", at::detail::getCUDAHooks().versionCuDNN()));
  } else {
    if (backend == "cudnn") kiln_no_device("cudnn on the gpu", "no CUDA device");
    for (const char *name : {"matmul", "complex dot", "autograd", "convolution", "training", "save and load"})
      kiln_no_device((name + std::string(" on the gpu")).c_str(), "no CUDA device");
  }
  return kiln_failures != 0;
}
