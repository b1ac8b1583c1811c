#include "smoke.hpp"

#ifdef HAVE_OPENCV_CUDACODEC
#include <dlfcn.h>

#include <algorithm>
#include <opencv2/cudacodec.hpp>
#include <opencv2/videoio.hpp>
#include <vector>

static const char kName[] = "video on cuda", kFile[] = "codec.mp4";
constexpr size_t kFrames = 10;

// Smooth, so that H.264 keeps them, and each unlike the others.
static std::vector<cv::Mat> write_video() {
  const cv::Size size(320, 240);
  cv::VideoWriter writer(kFile, cv::CAP_FFMPEG, cv::VideoWriter::fourcc('a', 'v', 'c', '1'), 25, size);
  std::vector<cv::Mat> frames;
  cv::Mat coarse(6, 8, CV_8UC1), colour;
  while (writer.isOpened() && frames.size() < kFrames) {
    cv::randu(coarse, 32, 224);
    cv::resize(coarse, frames.emplace_back(), size);
    cv::cvtColor(frames.back(), colour, cv::COLOR_GRAY2BGR);
    writer.write(colour);
  }
  return frames;
}

// A correlation, since versions of cudacodec differ in how they scale brightness.
static float likeness(const cv::Mat &original, const cv::Mat &decoded) {
  cv::Mat grey, result;
  if (decoded.size() != original.size()) return 0;
  cv::cvtColor(decoded, grey, cv::COLOR_BGRA2GRAY);
  cv::matchTemplate(grey, original, result, cv::TM_CCOEFF_NORMED);
  return result.at<float>(0, 0);
}

void check_codec(bool has_device) {
  if (cv::getBuildInformation().find("NVCUVID") == std::string::npos) return;
  const std::vector<cv::Mat> frames = write_video();
  if (frames.empty()) return kiln_not_run(kName, "this OpenCV cannot write the H.264 video to decode");
  if (!has_device) return kiln_no_device(kName, "no working CUDA device");
  if (!dlopen("libnvcuvid.so.1", RTLD_NOW)) return kiln_no_device(kName, "the driver lacks libnvcuvid.so.1");
  try {
    const auto reader = cv::cudacodec::createVideoReader(std::string(kFile));
    size_t count = 0;
    float worst = 1;
    for (cv::cuda::GpuMat frame; count <= kFrames && reader->nextFrame(frame); ++count)
      if (count < kFrames) worst = std::min(worst, likeness(frames[count], cv::Mat(frame)));
    check(kName, count == kFrames && worst > 0.95,
          cv::format("%zu of %zu H.264 frames decoded on the card, worst correlation %.3f", count, kFrames, worst));
  } catch (const cv::Exception &error) {
    check(kName, false, error.what());
  }
}
#else
void check_codec(bool) {}
#endif
