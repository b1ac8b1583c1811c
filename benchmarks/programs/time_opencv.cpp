#include <opencv2/imgproc.hpp>

#include "fastest.hpp"

int main() {
  cv::setNumThreads(1);
  cv::Mat image(2160, 3840, CV_8UC3), small, result;
  cv::randu(image, 0, 256);
  fastest("resize", [&] { cv::resize(image, small, {1600, 900}); });
  fastest("blur", [&] { cv::GaussianBlur(image, result, {7, 7}, 0); });
  fastest("threshold", [&] { cv::threshold(image, result, 128, 255, cv::THRESH_BINARY); });
}
