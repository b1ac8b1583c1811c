#include "smoke.hpp"

#ifdef HAVE_OPENCV_VIDEOIO
#include <cstdlib>
#include <opencv2/videoio.hpp>
#ifdef HAVE_OPENCV_HIGHGUI
#include <opencv2/highgui.hpp>
#endif

constexpr int kFrames = 10;

static void check_window([[maybe_unused]] const std::vector<cv::Mat> &frames) {
#ifdef HAVE_OPENCV_HIGHGUI
  if (cv::getBuildInformation().find("GTK+:                        YES") == std::string::npos) return;
  if (!std::getenv("DISPLAY")) return kiln_not_run("window", "DISPLAY is not set");
  for (const cv::Mat &frame : frames) {
    cv::imshow("smoke", frame);
    cv::waitKey(30);
  }
  const cv::Rect shown = cv::getWindowImageRect("smoke");
  check("window", !frames.empty() && shown.size() == frames[0].size(),
        cv::format("%zu frames shown at %dx%d", frames.size(), shown.width, shown.height));
  cv::destroyAllWindows();
#endif
}

void check_video() {
  const cv::Mat image = test_image();
  const auto original = [&](int index) { return image(cv::Rect(index, index, 320, 240)); };
  // FFV1 is lossless, so the frames can be compared exactly.
  cv::VideoWriter writer("video.avi", cv::CAP_FFMPEG, cv::VideoWriter::fourcc('F', 'F', 'V', '1'), 25, {320, 240});
  cv::Mat colour, grey;
  for (int index = 0; index < kFrames && writer.isOpened(); ++index) {
    cv::cvtColor(original(index), colour, cv::COLOR_GRAY2BGR);
    writer.write(colour);
  }
  writer.release();

  std::vector<cv::Mat> frames;
  int wrong = 0;
  for (cv::VideoCapture capture("video.avi", cv::CAP_FFMPEG); frames.size() <= kFrames && capture.read(colour);) {
    const cv::Mat expected = original(static_cast<int>(frames.size()));
    cv::cvtColor(colour, grey, cv::COLOR_BGR2GRAY);
    cv::threshold(grey, frames.emplace_back(), kThreshold, 255, cv::THRESH_BINARY);
    wrong += wrong_pixels(expected, frames.back());
  }
  check("video", frames.size() == kFrames && wrong == 0,
        cv::format("%zu of %d frames read with FFmpeg and thresholded, %d pixels wrong", frames.size(), kFrames, wrong));
  check_window(frames);
}
#else
void check_video() {}
#endif
