#include <opencv2/imgcodecs.hpp>

#include "smoke.hpp"

cv::Mat test_image() {
  cv::Mat image(479, 641, CV_8UC1);
  for (int y = 0; y < image.rows; ++y)
    for (int x = 0; x < image.cols; ++x) image.at<uchar>(y, x) = static_cast<uchar>(x * 7 + y * 13);
  return image;
}

bool check(const char *name, bool passed, const std::string &detail) {
  return kiln_check(name, passed, detail.c_str());
}

int wrong_pixels(const cv::Mat &grey, const cv::Mat &thresholded) {
  if (thresholded.size() != grey.size() || thresholded.type() != CV_8UC1) return static_cast<int>(grey.total());
  int wrong = 0;
  for (int y = 0; y < grey.rows; ++y)
    for (int x = 0; x < grey.cols; ++x)
      wrong += thresholded.at<uchar>(y, x) != (grey.at<uchar>(y, x) > kThreshold ? 255 : 0);
  return wrong;
}

void check_threshold(const cv::Mat &result, const std::string &where) {
  const cv::Mat image = test_image();
  const int wrong = wrong_pixels(image, result);
  check("threshold", wrong == 0,
        cv::format("%s, %d of %zu pixels differ from a plain loop", where.c_str(), wrong, image.total()));
}

static void check_threshold_on_cpu() {
  cv::Mat result;
  cv::threshold(test_image(), result, kThreshold, 255, cv::THRESH_BINARY);
  check_threshold(result, "on the CPU");
}

static void check_cpu() {
  check("device", true, cv::format("CPU, %d threads, %s", cv::getNumThreads(), cv::getCPUFeaturesLine().c_str()));
  check_threshold_on_cpu();
}

static void check_png() {
  if (!cv::haveImageWriter(".png")) return kiln_not_run("png", "this OpenCV was built without PNG");
  const cv::Mat image = test_image();
  const bool written = cv::imwrite("image.png", image);
  const cv::Mat read = cv::imread("image.png", cv::IMREAD_UNCHANGED);
  check("png", written && read.size() == image.size() && cv::norm(read, image, cv::NORM_INF) == 0,
        "written and read back");
}

int main(int argc, char **argv) {
  const std::string backend = argc > 1 ? argv[1] : "cpu";
  if (backend == "dnn-on-vulkan") {
    check_dnn_on_vulkan();
    return kiln_failures != 0;
  }
  check("version", cv::getVersionString() == CV_VERSION,
        "library " + cv::getVersionString() + ", headers " CV_VERSION);
  check_png();
  bool has_device = true;
  if (backend == "cpu")
    check_cpu();
  else if (backend == "vulkan")
    check_threshold_on_cpu();
  else
    has_device = backend == "opencl" ? check_opencl() : check_cuda();
  check_dnn(backend, has_device);
  check_video();
  check_codec(has_device);
  return kiln_failures != 0;
}
