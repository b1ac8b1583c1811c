#include <opencv2/core/ocl.hpp>

#include "loaded.hpp"
#include "smoke.hpp"

// A UMat call falls back to the CPU in silence, with the right result. OpenCV launches every kernel
// through this exported pointer, so counting there shows whether one really ran.
using Launch = int (*)(void *, void *, unsigned, const size_t *, const size_t *, const size_t *, unsigned,
                       const void *, void *);
static Launch real_launch;
static int launches;

static int counting_launch(void *queue, void *kernel, unsigned dimensions, const size_t *offset, const size_t *global,
                           const size_t *local, unsigned waits, const void *wait_list, void *event) {
  const int status = real_launch(queue, kernel, dimensions, offset, global, local, waits, wait_list, event);
  launches += status == 0;
  return status;
}

// Returns the platform's name. OpenCV takes a GPU by itself, but any other device only when told to.
static std::string choose_device() {
  std::vector<cv::ocl::PlatformInfo> platforms;
  if (cv::ocl::haveOpenCL()) cv::ocl::getPlatfomsInfo(platforms);
  std::string other;
  for (const auto &platform : platforms)
    for (int index = 0; index < platform.deviceNumber(); ++index) {
      cv::ocl::Device device;
      platform.getDevice(device, index);
      if (device.type() & cv::ocl::Device::TYPE_GPU) return platform.name();
      other = platform.name();
    }
  if (!other.empty()) set_unless_set("OPENCV_OPENCL_DEVICE", ":CPU:");
  return other;
}

bool check_opencl() {
  auto *launch = static_cast<Launch *>(loaded_symbol("clEnqueueNDRangeKernel_pfn"));
  if (!check("opencl build", launch != nullptr, "the loaded library has OpenCL's entry points")) return false;
  const std::string platform = choose_device();
  if (platform.empty()) {
    for (const char *name : {"device", "threshold", "kernel"}) kiln_no_device(name, "no OpenCL device");
    return false;
  }
  const cv::ocl::Device &device = cv::ocl::Device::getDefault();
  if (!cv::ocl::useOpenCL()) return check("device", false, "OpenCV will not use the device of " + platform);
  const char *selector = std::getenv("OPENCV_OPENCL_DEVICE");
  check("device", true,
        platform + ", " + device.name() + (selector ? std::string(", with OPENCV_OPENCL_DEVICE=") + selector : ""));

  cv::UMat image, result;
  test_image().copyTo(image);
  cv::threshold(image, result, 0, 255, cv::THRESH_BINARY);  // OpenCV sets the pointer on its first use
  real_launch = *launch;
  *launch = counting_launch;
  cv::threshold(image, result, kThreshold, 255, cv::THRESH_BINARY);
  cv::ocl::finish();
  *launch = real_launch;
  check_threshold(result.getMat(cv::ACCESS_READ), "with OpenCL");
  return check("kernel", launches > 0, cv::format("threshold launched %d on the device", launches));
}
