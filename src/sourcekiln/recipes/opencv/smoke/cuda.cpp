#include "smoke.hpp"

#ifdef HAVE_OPENCV_CUDAARITHM
#include <opencv2/cudaarithm.hpp>

#include "loaded.hpp"

// 0 means that there is none.
static int cuda_version(const char *function) {
  int version = 0;
  if (void *query = loaded_symbol(function)) reinterpret_cast<int (*)(int *)>(query)(&version);
  return version;
}

static std::string dotted(int version) { return cv::format("%d.%d", version / 1000, version % 1000 / 10); }

bool check_cuda() {
  const std::string information = cv::getBuildInformation();
  const size_t line = information.find("NVIDIA CUDA:");
  const bool built = line != std::string::npos && information.find("YES", line) < information.find('\n', line);
  const int runtime = cuda_version("cudaRuntimeGetVersion");
  if (!check("cuda build", built, "the loaded library's build information names CUDA")) return false;

  load_cuda_driver();
  const int driver = cuda_version("cuDriverGetVersion");
  const int count = driver ? cv::cuda::getCudaEnabledDeviceCount() : 0;
  if (count < 0) return check("device", false, "the driver, for CUDA " + dotted(driver) + ", is too old for this build");
  if (count == 0) {
    const char *reason = driver ? "no CUDA device" : "no NVIDIA driver";
    kiln_no_device("device", reason);
    kiln_no_device("threshold", reason);
    return false;
  }

  const cv::cuda::DeviceInfo device(0);
  check("device", true,
        cv::format("%s, compute capability %d.%d, %zu MiB, driver for CUDA %s, runtime %s", device.name(),
                   device.majorVersion(), device.minorVersion(), device.totalMemory() >> 20,
                   dotted(driver).c_str(), dotted(runtime).c_str()));
  try {
    cv::cuda::GpuMat result;
    cv::cuda::threshold(cv::cuda::GpuMat(test_image()), result, kThreshold, 255, cv::THRESH_BINARY);
    check_threshold(cv::Mat(result), std::string("on ") + device.name());
    return true;
  } catch (const cv::Exception &error) {
    return check("threshold", false, error.what());
  }
}
#else
bool check_cuda() { return check("cuda build", false, "this OpenCV has no cudaarithm module"); }
#endif
