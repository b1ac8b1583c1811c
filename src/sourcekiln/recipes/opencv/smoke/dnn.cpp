#include "smoke.hpp"

#ifdef HAVE_OPENCV_DNN
#include <opencv2/dnn.hpp>

constexpr int kSide = 16, kFilters = 4;

static cv::Mat random_blob(const std::vector<int> &shape) {
  cv::Mat blob(shape, CV_32F);
  cv::RNG(1).fill(blob, cv::RNG::UNIFORM, -1, 1);
  return blob;
}

static cv::dnn::Net convolution_and_relu(const cv::Mat &weights) {
  cv::dnn::LayerParams convolution, relu;
  convolution.set("kernel_size", 3);
  convolution.set("num_output", kFilters);
  convolution.set("bias_term", false);
  convolution.blobs.push_back(weights);
  cv::dnn::Net net;
  net.addLayerToPrev("convolution", "Convolution", convolution);
  net.addLayerToPrev("relu", "ReLU", relu);
  return net;
}

static cv::Mat plain_loop(const cv::Mat &input, const cv::Mat &weights) {
  cv::Mat output(std::vector<int>{1, kFilters, kSide - 2, kSide - 2}, CV_32F);
  float *next = output.ptr<float>();
  for (int filter = 0; filter < kFilters; ++filter)
    for (int y = 0; y < kSide - 2; ++y)
      for (int x = 0; x < kSide - 2; ++x) {
        float sum = 0;
        for (int tap = 0; tap < 9; ++tap)
          sum += weights.ptr<float>(filter)[tap] * input.ptr<float>()[(y + tap / 3) * kSide + x + tap % 3];
        *next++ = std::max(sum, 0.f);
      }
  return output;
}

void check_dnn(const std::string &backend, bool has_device) {
  const cv::Mat input = random_blob({1, 1, kSide, kSide}), weights = random_blob({kFilters, 1, 3, 3});
  cv::dnn::Net net = convolution_and_relu(weights);
  net.setInput(input);
  const cv::Mat on_cpu = net.forward().clone();
  const double error = cv::norm(on_cpu, plain_loop(input, weights), cv::NORM_INF);
  check("dnn", error < 1e-4, cv::format("on the CPU, within %.1g of a plain loop", error));
  if (backend != "cudnn") return;

  const std::string information = cv::getBuildInformation();
  const size_t line = information.find("cuDNN:");
  check("cudnn build", line != std::string::npos && information.find("YES", line) < information.find('\n', line),
        "the loaded library's build information names cuDNN");
  if (!has_device) return kiln_no_device("dnn on cuda", "no working CUDA device");
  net = convolution_and_relu(weights);
  net.setPreferableBackend(cv::dnn::DNN_BACKEND_CUDA);
  net.setPreferableTarget(cv::dnn::DNN_TARGET_CUDA);
  net.setInput(input);
  cv::Mat on_cuda;
  try {
    on_cuda = net.forward();
  } catch (const cv::Exception &failure) {
    check("dnn on cuda", false, failure.what());
    return;
  }
  // Tensor cores round their inputs to ten bits.
  const double difference = cv::norm(on_cuda, on_cpu, cv::NORM_INF);
  const bool stayed = net.getLayer(net.getLayerId("convolution"))->preferableTarget == cv::dnn::DNN_TARGET_CUDA &&
                      net.dump().find("CUDA/CUDA") != std::string::npos;
  check("dnn on cuda", stayed && difference < 1e-2,
        stayed ? cv::format("within %.1g of the CPU", difference) : "the network fell back to the CPU");
}

// Where a layer cannot be set up on Vulkan, or fails there, OpenCV computes it on the CPU and goes on.
// Only the network's dump then tells.
void check_dnn_on_vulkan() {
  const cv::Mat input = random_blob({1, 1, kSide, kSide}), weights = random_blob({kFilters, 1, 3, 3});
  cv::dnn::Net net = convolution_and_relu(weights);
  cv::Mat result;
  try {
    net.setPreferableBackend(cv::dnn::DNN_BACKEND_VKCOM);
    net.setPreferableTarget(cv::dnn::DNN_TARGET_VULKAN);
    net.setInput(input);
    result = net.forward();
  } catch (const cv::Exception &failure) {
    check("dnn on vulkan", false, failure.what());
    return;
  }
  const double difference = cv::norm(result, plain_loop(input, weights), cv::NORM_INF);
  const bool stayed = net.dump().find("VULKAN/VULKAN") != std::string::npos;
  check("dnn on vulkan", stayed && difference < 1e-4,
        stayed ? cv::format("within %.1g of the CPU", difference) : "the convolution fell back to the CPU");
}
#else
void check_dnn_on_vulkan() { check("dnn on vulkan", false, "this OpenCV has no dnn module"); }

void check_dnn(const std::string &backend, bool) {
  if (backend == "cudnn") check("dnn", false, "this OpenCV has no dnn module");
}
#endif
